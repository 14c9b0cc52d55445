/* Reading the texts of SCRAM: its messages and its stored secrets. */
#pragma once

#include "auth/scram_keys.h"

/* Removes and returns what precedes the first `separator`, which goes too; without one, everything. */
struct bytes scram_take_field(struct bytes *text, char separator);
bool scram_has_attribute(struct bytes text, char name);
/* Removes a leading "NAME=value" and the comma after it. False, and no change, if it is not there. */
bool scram_take_attribute(struct bytes *text, char name, struct bytes *value);
/* Whether the text is empty or a list of attributes: extensions, which we may ignore. */
bool scram_only_extensions(struct bytes text);
bool scram_nonce_valid(struct bytes nonce);
bool scram_read_key(struct bytes text, uint8_t key[SCRAM_KEY_SIZE]);
/* Allows any iteration count from 1 to INT32_MAX. */
bool scram_read_salt(struct bytes salt_text, struct bytes iterations_text, struct scram_salt *salt);
