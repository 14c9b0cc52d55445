#pragma once

#include "wire/error.h"

extern const struct error out_of_memory;
