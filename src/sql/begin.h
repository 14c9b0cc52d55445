#pragma once

#include "sql/verdict.h"

/* Sets the form and modes, if the text is nothing but a valid BEGIN or START TRANSACTION. */
void begin_recognise(struct bytes text, struct sql_dialect dialect, struct sql_shape *shape);
