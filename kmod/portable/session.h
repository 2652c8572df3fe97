/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One end of a run, from connecting to the verdict. */
#ifndef _KRP_SESSION_H
#define _KRP_SESSION_H

#include "engine.h"

/* Returns result->failure.err, with everything released. */
int krp_session(struct krp_end *end);

#endif
