/* The example of RFC 7677, section 3. */
#pragma once

#define EXAMPLE_USER "user"
#define EXAMPLE_PASSWORD "pencil"
#define EXAMPLE_SALT "W22ZaJ0SNY7soEsUEjb6gQ=="
#define EXAMPLE_STORED_KEY "WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY="
#define EXAMPLE_SERVER_KEY "wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="
#define EXAMPLE_KEYS EXAMPLE_STORED_KEY ":" EXAMPLE_SERVER_KEY
#define EXAMPLE_SCRAM_SECRET "SCRAM-SHA-256$4096:" EXAMPLE_SALT "$" EXAMPLE_KEYS

/* The same password under MD5, and its answer to one challenge. */
#define EXAMPLE_MD5_SECRET "md520c46e3762c864548e296b33c3406aa9"
#define EXAMPLE_MD5_SALT ((const uint8_t[]){1, 0, 255, 4})
#define EXAMPLE_MD5_RESPONSE "md514af9913ea3b3e812117329637539ce5"
