/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A server's policy, which every engine shares. Sockets, locks and threads are the engine's. */
#ifndef _KRP_SERVER_H
#define _KRP_SERVER_H

#include "../result/wire.h"

/* The limit on all clients' queue pairs, not counting each one's first. Each needs a thread. */
#define KRP_SERVER_WORKERS_MAX 512

/* What a listener knows when a connection request comes. */
struct krp_admission {
	struct krp_addr peer;
	struct krp_hello hello;
	u64 secret;		/* a loopback run's: the token that only its own client has */
	u32 clients;		/* that are being served, or wait to be */
	bool expected;		/* an endpoint waits for a connection with the hello's token */
};

/* Returns KRP_HELLO_ACCEPT, or the reason to give with the rejection. */
enum krp_hello_kind krp_server_admit(const struct krp_spec *spec, const struct krp_admission *req);
/* These return 0, or the errno that they have put in @failure. */
int krp_server_refusal(const struct krp_addr *addr, u64 port, const struct krp_hello *answer,
		       struct krp_failure *failure);
int krp_server_admit_worker(u32 workers, struct krp_failure *failure);
int krp_no_free_tcp_port(struct krp_failure *failure);
int krp_server_cannot_listen(const struct krp_spec *spec, const struct krp_addr *addr, int err,
			     struct krp_failure *failure);

#endif
