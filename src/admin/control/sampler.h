/* Samples the pools on the control thread, for their sizers and for SHOW ADVICE. */
#pragma once

void sampler_start(void);
