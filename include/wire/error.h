/* ErrorResponse and NoticeResponse. */
#pragma once

#include "util/buffer.h"

#define SQLSTATE_SUCCESS "00000"
#define SQLSTATE_CONNECTION_FAILURE "08006"
#define SQLSTATE_PROTOCOL_VIOLATION "08P01"
#define SQLSTATE_FEATURE_NOT_SUPPORTED "0A000"
#define SQLSTATE_BAD_ENCODING "22021"
#define SQLSTATE_INVALID_PARAMETER_VALUE "22023"
#define SQLSTATE_READ_ONLY_TRANSACTION "25006"
#define SQLSTATE_IN_FAILED_TRANSACTION "25P02"
#define SQLSTATE_IDLE_IN_TRANSACTION_TIMEOUT "25P03"
#define SQLSTATE_TRANSACTION_TIMEOUT "25P04"
#define SQLSTATE_INVALID_STATEMENT_NAME "26000"
#define SQLSTATE_INVALID_AUTHORIZATION "28000"
#define SQLSTATE_INVALID_PASSWORD "28P01"
#define SQLSTATE_UNKNOWN_DATABASE "3D000"
#define SQLSTATE_SERIALIZATION_FAILURE "40001"
#define SQLSTATE_INSUFFICIENT_PRIVILEGE "42501"
#define SQLSTATE_SYNTAX_ERROR "42601"
#define SQLSTATE_OUT_OF_MEMORY "53200"
#define SQLSTATE_TOO_MANY_CONNECTIONS "53300"
#define SQLSTATE_LIMIT_EXCEEDED "54000"
#define SQLSTATE_NOT_IN_PREREQUISITE_STATE "55000"
#define SQLSTATE_QUERY_CANCELED "57014"
#define SQLSTATE_ADMIN_SHUTDOWN "57P01"
#define SQLSTATE_CANNOT_CONNECT_NOW "57P03"
#define SQLSTATE_DATABASE_DROPPED "57P04"
#define SQLSTATE_IDLE_SESSION_TIMEOUT "57P05"
#define SQLSTATE_CONFIG_FILE_ERROR "F0000"

/* A view: the strings belong to whoever made it. Only `code` and `message` are required. */
struct error {
    const char *code;
    const char *message;
    const char *detail;
    const char *hint;
    const char *routine;
    /* A server's own ErrorResponse. If present, it is passed on whole and the fields above point into it. */
    struct bytes body;
};

/* In PostgreSQL's words. */
extern const struct error canceled_by_user;

/* Severity "NOTICE" makes a NoticeResponse; "ERROR" and "FATAL" make an ErrorResponse. */
void put_error(struct buffer *out, const char *severity, const struct error *error);
struct error error_parse(struct bytes body);
/* NULL if the field is absent or cut short. */
const char *error_field(struct bytes body, char wanted);
/* Appends the ErrorResponse `body` with another value for one field. */
void put_error_with_field(struct buffer *out, struct bytes body, char field, const char *value);
bool error_is(const struct error *error, const char *code);
bool error_ends_session(const struct error *error);
/* A copy in one block, which the caller frees. */
struct error *error_copy(const struct error *error);
