/* libFuzzer's way in to the target that the build names. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    TARGET((struct bytes){(const char *)data, size});
    return 0;
}
