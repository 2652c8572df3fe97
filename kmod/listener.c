// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <net/ipv6.h>

#include "cm.h"
#include "device.h"
#include "run.h"
#include "trace.h"

#define KRP_BACKLOG 256

void krp_listener_init(struct krp_listener *listener)
{
	mutex_init(&listener->lock);
	INIT_LIST_HEAD(&listener->waiting);
	INIT_LIST_HEAD(&listener->expected);
}

static struct krp_run *find_expecting(struct krp_listener *listener, u64 token)
{
	struct krp_run *run;

	list_for_each_entry(run, &listener->expected, expected)
		if (run->end.token == token)
			return run;
	return NULL;
}

/* Returns KRP_HELLO_ACCEPT and the run that takes the request, or why none does. */
static enum krp_hello_kind find_taker(struct krp_run *run, const struct krp_hello *hello,
				      struct krp_run **taker)
{
	struct krp_listener *listener = &run->listener;
	u64 most = run->spec.flags & KRP_F_PERSIST ? run->spec.max_clients : 1;

	lockdep_assert_held(&listener->lock);
	if (hello->kind == KRP_HELLO_DATA) {
		*taker = find_expecting(listener, hello->token);
		return *taker ? KRP_HELLO_ACCEPT : KRP_HELLO_DENIED;
	}
	if (listener->secret && hello->token != listener->secret)
		return KRP_HELLO_DENIED;
	*taker = listener->taker ?: run;
	return listener->clients < most ? KRP_HELLO_ACCEPT : KRP_HELLO_BUSY;
}

static enum krp_hello_kind enqueue(struct krp_run *run, struct rdma_cm_id *id,
				   const struct rdma_conn_param *param,
				   const struct krp_hello *hello)
{
	struct krp_listener *listener = &run->listener;
	enum krp_hello_kind answer;
	struct krp_run *taker;
	struct krp_conn *conn;

	answer = find_taker(run, hello, &taker);
	if (answer != KRP_HELLO_ACCEPT)
		return answer;
	conn = krp_cm_from_request(taker, id, param, hello);
	if (!conn)
		return KRP_HELLO_BUSY;

	if (hello->kind == KRP_HELLO_DATA) {
		list_del_init(&taker->expected);
		taker->incoming = conn;
	} else {
		list_add_tail(&conn->waiting, &listener->waiting);
		listener->clients++;
	}
	krp_run_wake(taker);
	return KRP_HELLO_ACCEPT;
}

static int requested(struct krp_run *run, struct rdma_cm_id *id,
		     const struct rdma_conn_param *param)
{
	struct krp_hello hello = krp_hello_decode(param->private_data, param->private_data_len);
	enum krp_hello_kind answer;
	struct krp_addr peer;

	krp_addr_from_socket(&peer, &id->route.addr.dst_addr);
	answer = krp_hello_admit(&hello, &run->spec, &peer);
	if (answer == KRP_HELLO_ACCEPT) {
		mutex_lock(&run->listener.lock);
		answer = enqueue(run, id, param, &hello);
		mutex_unlock(&run->listener.lock);
	}
	if (answer == KRP_HELLO_ACCEPT)
		return 0;
	krp_cm_reject(id, answer);
	/* Makes the core destroy the new id. */
	return -ECONNREFUSED;
}

static int listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct krp_run *run = id->context;

	trace_krping_cm_event(run->id, event);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return requested(run, id, &event->param.conn);
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		WRITE_ONCE(run->listener.removed, true);
		krp_run_wake(run);
	}
	return 0;
}

static int cannot_listen(struct krp_run *run, const struct krp_addr *addr, int err)
{
	char name[KRP_ADDR_TEXT_MAX];
	struct krp_text text = krp_text_on(name, sizeof(name));

	krp_addr_format(&text, addr);
	switch (err) {
	case -EADDRINUSE:
		return krp_fail(&run->end, err,
				"choose another port=, or stop its user; see /proc/krping and 'rdma resource show cm_id'",
				"port %llu is in use at %s", run->spec.port, name);
	case -ENODEV:
	case -EADDRNOTAVAIL:
		return krp_fail(&run->end, -ENODEV,
				"use an address of an interface that 'rdma link' lists, or add one: rdma link add rxe0 type rxe netdev NAME",
				"no RDMA device of this host has the address %s", name);
	default:
		return krp_fail(&run->end, err, "check addr= and port=, and read the kernel log",
				"cannot listen at %s port %llu (%s)", name, run->spec.port,
				krp_errno_name(err));
	}
}

/* A port that a wildcard holds or wants gives the same errno as a foreign address. */
static int bind_to(struct rdma_cm_id *id, struct sockaddr_storage *ss)
{
	int ret = rdma_bind_addr(id, (struct sockaddr *)ss);

	if (ret != -EADDRNOTAVAIL)
		return ret;
	((struct sockaddr_in *)ss)->sin_port = 0;	/* sin6_port is in the same place */
	return rdma_bind_addr(id, (struct sockaddr *)ss) ? ret : -EADDRINUSE;
}

static int listen_at(struct krp_run *run, const struct krp_addr *addr, struct rdma_cm_id **out)
{
	struct sockaddr_storage ss;
	struct rdma_cm_id *id;
	struct krp_addr bound;
	int ret;

	ret = krp_cm_address(run, addr, run->spec.port, &ss);
	if (ret)
		return ret;
	id = rdma_create_id(run->net, listener_event, run, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return cannot_listen(run, addr, PTR_ERR(id));
	*out = id;
	if (run->spec.tos != KRP_UNSET)
		rdma_set_service_type(id, run->spec.tos);

	/* Without addr=, IPv4 has an id of its own. */
	ret = run->spec.addr.family ? 0 : rdma_set_afonly(id, 1);
	ret = ret ?: bind_to(id, &ss);
	if (ret)
		return cannot_listen(run, addr, ret);
	if (id->device) {
		ret = krp_device_check_namespace(run, id->device,
						 run->spec.role == KRP_ROLE_LOOPBACK);
		if (ret)
			return ret;
	}
	run->listener.port = krp_addr_from_socket(&bound, &id->route.addr.src_addr);
	ret = rdma_listen(id, KRP_BACKLOG);
	return ret ? cannot_listen(run, addr, ret) : 0;
}

int krp_listener_open(struct krp_run *run)
{
	static const struct krp_addr any4 = { .family = AF_INET }, any6 = { .family = AF_INET6 };
	struct krp_listener *listener = &run->listener;
	int ret;

	run->end.step = "starting to listen";
	if (run->spec.role == KRP_ROLE_LOOPBACK)
		listener->secret = get_random_u64() | 1;
	if (run->spec.addr.family)
		return listen_at(run, &run->spec.addr, &listener->id[0]);
	ret = listen_at(run, &any4, &listener->id[0]);
	return ret || !ipv6_mod_enabled() ? ret : listen_at(run, &any6, &listener->id[1]);
}

struct krp_conn *krp_listener_take(struct krp_listener *listener, struct krp_run *taker)
{
	struct krp_conn *conn;

	mutex_lock(&listener->lock);
	listener->taker = taker;
	conn = list_first_entry_or_null(&listener->waiting, struct krp_conn, waiting);
	if (conn)
		list_del(&conn->waiting);
	mutex_unlock(&listener->lock);
	return conn;
}

void krp_listener_release(struct krp_listener *listener)
{
	mutex_lock(&listener->lock);
	listener->clients--;
	mutex_unlock(&listener->lock);
}

void krp_listener_close(struct krp_listener *listener)
{
	struct krp_conn *conn;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(listener->id); i++) {
		if (listener->id[i])
			krp_cm_destroy_id(listener->id[i]);
		listener->id[i] = NULL;
	}
	while ((conn = krp_listener_take(listener, NULL)))
		krp_cm_turn_away(conn);
}

void krp_listener_assign(struct krp_run *run, struct krp_conn *conn)
{
	krp_cm_hand_over(conn, run);
	run->incoming = conn;
}

void krp_listener_expect(struct krp_run *run)
{
	struct krp_listener *listener = &krp_run_server(run)->listener;

	mutex_lock(&listener->lock);
	list_add_tail(&run->expected, &listener->expected);
	mutex_unlock(&listener->lock);
}

struct krp_conn *krp_listener_incoming(struct krp_run *run)
{
	struct krp_listener *listener = &krp_run_server(run)->listener;
	struct krp_conn *conn;

	mutex_lock(&listener->lock);
	conn = run->incoming;
	run->incoming = NULL;
	mutex_unlock(&listener->lock);
	return conn;
}

void krp_listener_forget(struct krp_run *run)
{
	struct krp_listener *listener = &krp_run_server(run)->listener;
	struct krp_conn *conn;

	mutex_lock(&listener->lock);
	list_del_init(&run->expected);
	mutex_unlock(&listener->lock);

	conn = krp_listener_incoming(run);
	if (conn)
		krp_cm_turn_away(conn);
}
