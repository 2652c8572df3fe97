// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cm.h"
#include "portable/explain.h"
#include "portable/session.h"
#include "roles.h"

static void connect(struct krp_run *run)
{
	krp_session(&run->end);
}

static void serve(struct krp_run *run)
{
	run->end.hello = run->incoming->status.hello;
	krp_session(&run->end);
	krp_listener_forget(run);
}

static int fail_listening(struct krp_run *run, int err, const char *cause, const char *next)
{
	run->end.step = "waiting for a client";
	return krp_fail(&run->end, err, next, "%s", cause);
}

/* Returns a client's request, or NULL when there is something else to see to. */
static struct krp_conn *await_client(struct krp_run *run, u64 since)
{
	struct krp_listener *listener = &krp_run_server(run)->listener;
	struct krp_conn *conn = krp_listener_take(listener, run);
	u64 wait_ms = run->spec.wait_ms;
	int why = READ_ONCE(run->stop);

	if (conn)
		return conn;
	if (why)
		fail_listening(run, why, why == -ESHUTDOWN ? "the module is being unloaded" :
			       "stopped before a client came", "start the server again");
	else if (READ_ONCE(listener->removed))
		fail_listening(run, -ENODEV, "its device was removed",
			       "bring the device back, and start the server again");
	else if (wait_ms && wait_ms != KRP_UNSET && krp_now() - since > wait_ms * NSEC_PER_MSEC)
		fail_listening(run, -ETIMEDOUT, "no client came within wait=",
			       "start the client sooner, check its addr= and port=, or raise wait=");
	else
		krp_run_sleep(run, HZ / 10);
	return NULL;
}

static void serve_once(struct krp_run *run)
{
	struct krp_conn *conn = NULL;
	u64 since = krp_now();

	while (!conn && !run->result.failure.err)
		conn = await_client(run, since);
	if (conn) {
		krp_listener_assign(run, conn);
		serve(run);
	}
	run->result.stopped |= run->result.failure.err == -ECANCELED;
	krp_listener_close(&krp_run_server(run)->listener);
}

/* Takes over @conn, if not NULL. A child that could not start is finished. */
static struct krp_run *spawn(struct krp_run *run, const struct krp_spec *spec,
			     struct krp_conn *conn)
{
	struct krp_run *child = krp_run_create(run->net, run);

	if (!child) {
		if (conn)
			krp_cm_turn_away(conn);
		return NULL;
	}
	child->hidden = !conn;
	child->spec = *spec;
	child->result.spec = *spec;
	if (conn)
		krp_listener_assign(child, conn);
	if (krp_run_enter(child) || krp_run_start(child, conn ? serve : serve_once)) {
		krp_listener_forget(child);
		krp_run_finish(child);
	}
	return child;
}

static bool has_finished(const struct krp_run *run)
{
	return krp_run_state(run) == KRP_STATE_FINISHED;
}

/* A child uses its parent's listener, so the parent outlasts it. */
static void await_child(struct krp_run *run, struct krp_run *child, bool stop)
{
	while (!has_finished(child)) {
		if (stop || READ_ONCE(run->stop))
			krp_run_stop(child, READ_ONCE(run->stop) ?: -ECANCELED);
		if (!READ_ONCE(child->stuck))
			krp_run_alive(run);
		krp_run_sleep(run, HZ);
	}
}

static void count_finished(struct krp_run *run, struct list_head *children)
{
	struct krp_run *child, *next;

	list_for_each_entry_safe(child, next, children, sibling) {
		if (!has_finished(child))
			continue;
		krp_count(&run->end, KRP_CNT_CLIENTS, 1);
		krp_count(&run->end, KRP_CNT_BAD_CLIENTS, child->result.failure.err != 0);
		list_del(&child->sibling);
		krp_run_put(child);
		krp_listener_release(&run->listener);
	}
}

static void serve_many(struct krp_run *run)
{
	struct krp_failure *failure = &run->result.failure;
	u64 began = krp_now(), since = began;
	struct krp_run *child;
	LIST_HEAD(children);

	while (!failure->err) {
		struct krp_conn *conn;

		/* wait= is for a server with nothing to do. */
		if (!list_empty(&children))
			since = krp_now();
		count_finished(run, &children);
		conn = await_client(run, since);
		if (!conn)
			continue;
		child = spawn(run, &run->spec, conn);
		if (child)
			list_add_tail(&child->sibling, &children);
		else
			krp_listener_release(&run->listener);
	}

	krp_run_watch(run);
	list_for_each_entry(child, &children, sibling)
		if (failure->err != -ENODEV)
			krp_run_stop(child, READ_ONCE(run->stop) ?: -ECANCELED);
	krp_listener_close(&run->listener);
	list_for_each_entry(child, &children, sibling)
		await_child(run, child, true);
	count_finished(run, &children);

	krp_set_count(&run->end, KRP_CNT_ELAPSED_NS, krp_now() - began);
	/* However its owner ended, its clients have results of their own. */
	run->result.stopped = failure->err == -ECANCELED || failure->err == -ECONNRESET;
	if (run->result.stopped ||
	    (failure->err == -ETIMEDOUT && run->result.local.counter[KRP_CNT_CLIENTS]))
		krp_forget_failure(&run->end);
}

static void loop_back(struct krp_run *run)
{
	struct krp_failure *failure = &run->result.failure;
	struct krp_spec *client = &run->result.spec, server;
	struct krp_run *child;

	client->port = run->listener.port;
	krp_spec_split_loopback(client, &server);
	run->end.hello.token = run->listener.secret;
	child = spawn(run, &server, NULL);
	if (!child) {
		krp_failure_set(failure, -ENOMEM, "free some memory", "no memory for the server");
		goto out_close;
	}
	if (child->work)
		krp_session(&run->end);
	/* A server that has sent its result ends by itself, and its teardown counts. */
	await_child(run, child, !krp_heard(&run->end, KRP_MSG_RESULT));

	if (!READ_ONCE(run->stop))
		krp_explain_loopback(failure, &child->result.failure,
				     krp_heard(&run->end, KRP_MSG_RESULT));
	krp_run_put(child);
out_close:
	krp_listener_close(&run->listener);
}

int krp_role_start(struct krp_run *run)
{
	void (*work)(struct krp_run *run) = loop_back;
	int ret;

	if (run->spec.role == KRP_ROLE_CLIENT)
		return krp_run_start(run, connect);
	if (run->spec.role == KRP_ROLE_SERVER)
		work = run->spec.flags & KRP_F_PERSIST ? serve_many : serve_once;

	/* Here, and not in the thread: siw opens its socket in the caller's namespace. */
	ret = krp_listener_open(run);
	if (!ret) {
		krp_set_state(&run->result, KRP_STATE_LISTENING);
		ret = krp_run_start(run, work);
	}
	if (ret)
		krp_listener_close(&run->listener);
	return ret;
}
