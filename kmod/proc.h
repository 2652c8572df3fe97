/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _KRP_PROC_H
#define _KRP_PROC_H

int krp_proc_init(void);
void krp_proc_exit(void);

#endif
