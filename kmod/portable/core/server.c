// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine.h"
#include "server.h"

static bool is_allowed(const struct krp_spec *spec, const struct krp_addr *peer)
{
	unsigned int i;

	for (i = 0; i < spec->num_allowed; i++)
		if (krp_net_contains(&spec->allowed[i], peer))
			return true;
	return !spec->num_allowed;
}

enum krp_hello_kind krp_server_admit(const struct krp_spec *spec, const struct krp_admission *req)
{
	u64 max_clients = spec->flags & KRP_F_PERSIST ? spec->max_clients : 1;

	if (!is_allowed(spec, &req->peer))
		return KRP_HELLO_DENIED;
	if (req->hello.kind > KRP_HELLO_DATA)
		return KRP_HELLO_BAD_VERSION;
	if (req->hello.kind == KRP_HELLO_DATA)
		return req->expected ? KRP_HELLO_ACCEPT : KRP_HELLO_DENIED;
	if (req->secret && req->hello.token != req->secret)
		return KRP_HELLO_DENIED;
	return req->clients < max_clients ? KRP_HELLO_ACCEPT : KRP_HELLO_BUSY;
}

/* As its client is to read it. Without a hello in @answer, no server of ours is there. */
int krp_server_refusal(const struct krp_addr *addr, u64 port, const struct krp_hello *answer,
		       struct krp_failure *failure)
{
	char name[KRP_ADDR_TEXT_MAX];
	struct krp_text text = krp_text_on(name, sizeof(name));

	krp_addr_format(&text, addr);
	switch (answer->kind) {
	case KRP_HELLO_BUSY:
		return krp_failure_set_as(failure, KRP_REASON_SERVER_BUSY,
					  "try later, or start a persistent server with a higher max_clients=; its log tells if max_runs or memory ran out",
					  "the server at %s port %llu has reached its limit of clients",
					  name, port);
	case KRP_HELLO_DENIED:
		return krp_failure_set_as(failure, KRP_REASON_NOT_ALLOWED,
					  "add this host to the server's allow=",
					  "the server at %s port %llu does not allow this host",
					  name, port);
	case KRP_HELLO_BAD_VERSION:
		return krp_failure_set(failure, -EPROTO, "install the same release at both ends",
				       "the server speaks protocol version %u, and this end %u",
				       answer->version, KRP_WIRE_VERSION);
	default:
		return krp_failure_set_as(failure, KRP_REASON_NO_SERVER,
					  "start the server first and check addr= and port=, or raise wait=",
					  "no server accepts at %s port %llu", name, port);
	}
}

/* @workers includes the new one. */
int krp_server_admit_worker(u32 workers, struct krp_failure *failure)
{
	if (workers <= KRP_SERVER_WORKERS_MAX)
		return 0;
	return krp_failure_set(failure, -EBUSY, "use a smaller qps=, or try later",
			       "the server's clients have reached its limit of %u further queue pairs",
			       KRP_SERVER_WORKERS_MAX);
}

int krp_no_free_tcp_port(struct krp_failure *failure)
{
	return krp_failure_set(failure, -EADDRINUSE,
			       "close some TCP connections, or widen net.ipv4.ip_local_port_range",
			       "iWARP needs a free TCP port, and %d chosen at random were all in use",
			       KRP_PORT_TRIES);
}

int krp_server_cannot_listen(const struct krp_spec *spec, const struct krp_addr *addr, int err,
			     struct krp_failure *failure)
{
	char name[KRP_ADDR_TEXT_MAX];
	struct krp_text text = krp_text_on(name, sizeof(name));

	krp_addr_format(&text, addr);
	switch (err) {
	case -EADDRINUSE:
		if (!spec->port)
			return krp_no_free_tcp_port(failure);
		return krp_failure_set(failure, err,
				       "choose another port=, or stop the program that has it; see /proc/krping and 'rdma resource show cm_id'",
				       "port %llu is in use at %s", spec->port, name);
	case -EACCES:
		return krp_failure_set(failure, -EPERM, "use a port= of 1024 or more",
				       "only root may listen at port %llu", spec->port);
	case -ENODEV:
	case -EADDRNOTAVAIL:
		return krp_failure_set(failure, -ENODEV,
				       "use an address of an interface that 'rdma link' lists, or add one: rdma link add rxe0 type rxe netdev NAME",
				       "no RDMA device of this host has the address %s", name);
	case -ENOMEM:
	case -ENOBUFS:
	case -ENFILE:	/* iWARP's socket could not be allocated */
		return krp_failure_set(failure, -ENOMEM, KRP_NEXT_HOST_MEMORY,
				       "no memory to listen at %s port %llu (%s)", name, spec->port,
				       krp_errno_name(err));
	default:
		/* To callers, EINVAL means wrong options. */
		return krp_failure_set(failure, err == -EINVAL ? -EIO : err,
				       "check addr= and port=, and read the kernel log",
				       "cannot listen at %s port %llu (%s)", name, spec->port,
				       krp_errno_name(err));
	}
}
