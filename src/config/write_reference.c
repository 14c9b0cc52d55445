/* The program behind the settings-page build target: writes the reference page to the named file. */
#include <stdlib.h>

#include "config/config.h"

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: write-reference FILE\n", stderr);
        return EXIT_FAILURE;
    }
    FILE *out = fopen(argv[1], "we");
    if (out != NULL)
        config_write_reference(out);
    if (out == NULL || fclose(out) != 0) {
        perror(argv[1]);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
