// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What a run's thread does as a client, a server, a persistent server or a loopback run. */
#include "ctl.h"
#include "engine/engine.h"
#include "objects/objects.h"
#include "portable/session.h"
#include "rdma/conn.h"
#include "rdma/listener.h"

static void serve(struct krp_run *run)
{
	run->ep.hello = run->incoming->state.hello;
	if (run->incoming->port) {
		run->port = run->incoming->port;
		run->ep.direct = run->port->direct;
		krp_cm_destroy(krp_listener_incoming(run));
	}
	krp_session(&run->ep);
	krp_listener_forget(run);
	krp_port_close(&run->port);
}

/* Returns a client's request. Else returns NULL, and sets *@why if the server is to stop. */
static struct krp_rdma *await_client(struct krp_run *run, u64 idle_since, int *why)
{
	struct krp_listener *listener = krp_run_server(run)->listener;
	struct krp_rdma *rdma = krp_listener_take(listener, run);
	u64 wait_ms = run->spec.wait_ms;

	if (rdma)
		return rdma;
	if (READ_ONCE(run->stop))
		*why = READ_ONCE(run->stop);
	else if (READ_ONCE(listener->removed))
		*why = -ENODEV;
	else if (wait_ms != KRP_UNSET && ktime_get_ns() - idle_since > wait_ms * NSEC_PER_MSEC)
		*why = -ETIMEDOUT;
	else
		krp_run_sleep(run, HZ / 10);
	return NULL;
}

static void serve_once(struct krp_run *run)
{
	struct krp_rdma *rdma = NULL;
	u64 since = ktime_get_ns();
	int why = 0;

	while (!rdma && !why)
		rdma = await_client(run, since, &why);
	if (rdma) {
		krp_listener_assign(run, rdma);
		serve(run);
	} else {
		krp_verdict_listener(&run->result, why);
	}
	/*
	 * A loopback run listens until its client has ended. iw_cm never answers a request that
	 * arrives as the listener closes, and the client's teardown would wait for that answer.
	 */
	if (!rdma || !run->parent)
		krp_listener_close(krp_run_server(run)->listener);
}

/*
 * Starts a child that serves the request @rdma or, if that is NULL, a loopback run's client. A
 * child that could not start is returned as a finished run.
 */
static struct krp_run *spawn(struct krp_run *run, const struct krp_spec *spec,
			     struct krp_rdma *rdma)
{
	void (*work)(struct krp_run *run) = run->ep.direct ? krp_engine_session : serve_once;
	struct krp_run *child = krp_run_create(run->net, run);

	if (!child) {
		if (rdma)
			krp_cm_reject_request(rdma);
		return NULL;
	}
	child->hidden = !rdma;
	child->spec = *spec;
	child->result.spec = *spec;
	child->port = run->port;
	child->ep.direct = run->ep.direct;
	if (rdma)
		krp_listener_assign(child, rdma);
	if (krp_run_enter(child) || krp_run_start(child, rdma ? serve : work)) {
		krp_listener_forget(child);
		krp_run_finish(child);
	}
	return child;
}

/* A child uses its parent's listener or port, so the parent outlasts it. */
static void await_child(struct krp_run *run, struct krp_run *child, bool stop)
{
	while (!krp_run_has_finished(child)) {
		if (stop || READ_ONCE(run->stop))
			krp_run_stop(child, READ_ONCE(run->stop) ?: -ECANCELED);
		if (!READ_ONCE(child->thread.stuck))
			krp_run_alive(run);
		krp_run_sleep(run, HZ);
	}
}

static void count_finished(struct krp_run *run, struct list_head *children)
{
	struct krp_run *child, *next;

	list_for_each_entry_safe(child, next, children, sibling) {
		if (!krp_run_has_finished(child))
			continue;
		krp_count(&run->ep, KRP_CNT_CLIENTS, 1);
		krp_count(&run->ep, KRP_CNT_BAD_CLIENTS, child->result.failure.err != 0);
		list_del(&child->sibling);
		krp_run_put(child);
		krp_listener_release(run->listener);
	}
}

static void serve_many(struct krp_run *run)
{
	u64 began = ktime_get_ns(), since = began;
	struct krp_run *child;
	LIST_HEAD(children);
	int why = 0;

	while (!why) {
		struct krp_rdma *rdma;

		/* wait= counts only while the server has no clients. */
		if (!list_empty(&children))
			since = ktime_get_ns();
		count_finished(run, &children);
		rdma = await_client(run, since, &why);
		if (!rdma)
			continue;
		child = spawn(run, &run->spec, rdma);
		if (child)
			list_add_tail(&child->sibling, &children);
		else
			krp_listener_release(run->listener);
	}

	krp_run_watch(run);
	list_for_each_entry(child, &children, sibling)
		if (why != -ENODEV)
			krp_run_stop(child, READ_ONCE(run->stop) ?: -ECANCELED);
	krp_listener_close(run->listener);
	list_for_each_entry(child, &children, sibling)
		await_child(run, child, true);
	count_finished(run, &children);

	krp_set_count(&run->ep, KRP_CNT_ELAPSED_NS, ktime_get_ns() - began);
	krp_verdict_listener(&run->result, why);
}

static int open_port(struct krp_run *run)
{
	struct krp_failure *failure = &run->result.failure;

	run->port = krp_port_open(run, run->net, &run->spec, failure);
	if (run->port && !(run->spec.flags & KRP_F_OBJECTS) &&
	    !krp_port_meet(run->port, &run->spec, 0, failure))
		run->ep.direct = run->port->direct;
	return failure->err;
}

static void close_all(struct krp_run *run)
{
	krp_listener_close(run->listener);
	krp_port_close(&run->port);
}

static void be_client(struct krp_run *run)
{
	krp_session(&run->ep);
	close_all(run);
}

static void loop_back(struct krp_run *run)
{
	struct krp_failure *failure = &run->result.failure;
	struct krp_spec *client = &run->result.spec, server;
	struct krp_run *child;

	if (run->listener) {
		client->port = run->listener->port;
		run->ep.hello.token = run->listener->secret;
	}
	krp_spec_split_loopback(client, &server);
	child = spawn(run, &server, NULL);
	if (!child) {
		krp_failure_set(failure, -ENOMEM, "free some memory", "no memory for the server");
		close_all(run);
		return;
	}
	if (child->work)
		krp_session(&run->ep);
	/* A server that has sent its result ends without a stop, and may fail in teardown. */
	await_child(run, child, !krp_heard(&run->ep, KRP_MSG_RESULT));

	if (!READ_ONCE(run->stop))
		*failure = *krp_verdict_loopback(failure, &child->result.failure,
						 krp_heard(&run->ep, KRP_MSG_RESULT));
	close_all(run);
	krp_run_put(child);
}

int krp_role_start(struct krp_run *run)
{
	const struct krp_spec *spec = &run->spec;
	void (*work)(struct krp_run *run) = loop_back;
	int ret = 0;

	if (spec->flags & KRP_F_OBJECTS)
		work = krp_objects_run;
	else if (spec->role == KRP_ROLE_CLIENT)
		work = be_client;
	else if (spec->role == KRP_ROLE_SERVER)
		work = spec->flags & KRP_F_PERSIST ? serve_many : serve_once;

	if (spec->flags & KRP_F_OBJECTS ||
	    (krp_spec_is_direct(spec) && spec->role != KRP_ROLE_SERVER)) {
		ret = open_port(run);
	} else if (spec->role != KRP_ROLE_CLIENT) {
		/* Here, and not in the thread: siw opens its socket in the caller's namespace. */
		ret = krp_listener_open(run);
		if (!ret)
			krp_set_state(&run->result, KRP_STATE_LISTENING);
	}
	if (!ret)
		ret = krp_run_start(run, work);
	if (ret)
		close_all(run);
	return ret;
}

int krp_role_admit(struct krp_run *server, struct net *net, const struct krp_spec *path, u32 link,
		   struct krp_failure *failure)
{
	struct krp_port *port;
	int ret;

	/* The state publishes the listener. A server's children have none. */
	if (krp_run_state(server) == KRP_STATE_STARTING || !server->listener ||
	    !server->spec.direct_port || path->role != KRP_ROLE_CLIENT || !krp_spec_is_direct(path))
		return krp_failure_set(failure, -EINVAL, "read ADMIT in krping_netlink.h",
				       "it needs a server with direct_port=, and the options of a client with connect=direct");
	port = krp_port_open(server, net, path, failure);
	if (!port)
		return failure->err;
	ret = krp_port_meet(port, path, link, failure);
	if (!ret)
		ret = krp_listener_admit(server, &path->addr, &port);
	krp_port_close(&port);
	return ret;
}
