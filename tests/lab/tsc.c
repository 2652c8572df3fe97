// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Prints the rate of this host's time stamp counter, in kHz. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

struct reading {
	double ms;
	unsigned long long ticks;
};

/* Of many, the one that was least interrupted. */
static struct reading read_both(void)
{
	unsigned long long least = -1;
	struct reading best;

	for (int i = 0; i < 100; i++) {
		unsigned long long before = __builtin_ia32_rdtsc(), took;
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC_RAW, &now);
		took = __builtin_ia32_rdtsc() - before;
		if (took <= least) {
			least = took;
			best = (struct reading){ now.tv_sec * 1e3 + now.tv_nsec / 1e6, before };
		}
	}
	return best;
}

int main(void)
{
	struct reading first = read_both(), last;

	usleep(20000);
	last = read_both();
	printf("%.0f\n", (last.ticks - first.ticks) / (last.ms - first.ms));
	return 0;
}
