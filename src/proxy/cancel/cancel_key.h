/* The keys that clients cancel with. Safe from any thread. */
#pragma once

#include "auth/crypto.h"
#include "connection.h"

/* What long keys follow from. Random, unless a takeover replaces it before there is any client. */
extern uint8_t cancel_stretching_key[SHA256_SIZE];

/* Makes the client a key, and appends BackendKeyData. */
void cancel_key_issue(struct client *client);
/* For one that another process made. False if it is taken. */
bool cancel_key_adopt(struct client *client, const uint8_t key[CANCEL_KEY_SIZE]);
void cancel_key_withdraw(struct client *client);
/* `key` is the rest of a cancel request. The id is 0 if nobody has it. */
struct client_ref cancel_key_owner(struct bytes key);
bool cancel_key_is_well_formed(struct bytes key);

/* The peer that made the key, if that is another process; otherwise 0. */
int cancel_key_peer(struct bytes key);
/* Uses up one of the times that it may be forwarded. False if none is left. */
bool cancel_key_take_hop(char *key);
