// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <net/ipv6.h>

#include "conn.h"
#include "device.h"
#include "listener.h"
#include "portable/core/server.h"
#include "trace.h"

#define KRP_BACKLOG 256

static struct krp_run *find_expecting(struct krp_listener *listener, u64 token)
{
	struct krp_run *run;

	list_for_each_entry(run, &listener->expected, expected)
		if (run->ep.token == token)
			return run;
	return NULL;
}

/* Queues the request for the run that is to take it, or returns why none does. */
static enum krp_hello_kind enqueue(struct krp_run *run, struct rdma_cm_id *id,
				   const struct rdma_conn_param *param)
{
	struct krp_listener *listener = run->listener;
	struct krp_admission req = {
		.hello = krp_hello_decode(param->private_data, param->private_data_len),
		.secret = listener->secret,
		.clients = listener->clients,
	};
	struct krp_run *taker = listener->taker ?: run;
	enum krp_hello_kind answer;
	struct krp_rdma *rdma;

	lockdep_assert_held(&listener->lock);
	krp_addr_from_socket(&req.peer, &id->route.addr.dst_addr);
	if (req.hello.kind == KRP_HELLO_DATA) {
		taker = find_expecting(listener, req.hello.token);
		req.expected = taker;
	}
	answer = krp_server_admit(&run->spec, &req);
	if (answer != KRP_HELLO_ACCEPT)
		return answer;
	rdma = krp_cm_from_request(taker, id, param, &req.hello);
	if (req.expected) {
		list_del_init(&taker->expected);
		taker->incoming = rdma ?: ERR_PTR(-ENOMEM);
	} else if (rdma) {
		list_add_tail(&rdma->waiting, &listener->waiting);
		listener->clients++;
	}
	krp_run_wake(taker);
	return rdma ? KRP_HELLO_ACCEPT : KRP_HELLO_BUSY;
}

int krp_listener_admit(struct krp_run *run, const struct krp_addr *peer, struct krp_port **port)
{
	struct krp_admission req = { .peer = *peer, .hello.kind = KRP_HELLO_CONTROL };
	struct krp_rdma *rdma = krp_calloc(1, sizeof(*rdma));
	struct krp_listener *listener = run->listener;
	enum krp_hello_kind answer = KRP_HELLO_BUSY;

	mutex_lock(&listener->lock);
	req.clients = listener->clients;
	if (rdma && !listener->closed)
		answer = krp_server_admit(&run->spec, &req);
	if (answer == KRP_HELLO_ACCEPT) {
		swap(rdma->port, *port);
		list_add_tail(&rdma->waiting, &listener->waiting);
		listener->clients++;
		krp_run_wake(run);
	}
	mutex_unlock(&listener->lock);
	if (answer == KRP_HELLO_ACCEPT)
		return 0;
	krp_free(rdma);
	return answer == KRP_HELLO_BUSY ? -EBUSY : -EACCES;
}

static int listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct krp_run *run = id->context;
	enum krp_hello_kind answer;

	trace_krping_cm_event(run->id, event);
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
		WRITE_ONCE(run->listener->removed, true);
		krp_run_wake(run);
	}
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;

	mutex_lock(&run->listener->lock);
	answer = enqueue(run, id, &event->param.conn);
	mutex_unlock(&run->listener->lock);
	if (answer == KRP_HELLO_ACCEPT)
		return 0;
	krp_cm_reject(id, answer);
	/* Makes the core destroy the new id. */
	return -ECONNREFUSED;
}

/*
 * A port that conflicts with a wildcard bind gives EADDRNOTAVAIL, as a foreign address does.
 * Binding to port 0 tells the two apart.
 */
static int bind_to(struct rdma_cm_id *id, struct sockaddr_storage *ss)
{
	int ret = rdma_bind_addr(id, (struct sockaddr *)ss);

	if (ret != -EADDRNOTAVAIL)
		return ret;
	((struct sockaddr_in *)ss)->sin_port = 0;	/* sin6_port is in the same place */
	return rdma_bind_addr(id, (struct sockaddr *)ss) ? ret : -EADDRINUSE;
}

static int try_listen(struct krp_run *run, const struct krp_addr *addr, struct rdma_cm_id **out)
{
	struct krp_failure *failure = &run->result.failure;
	struct sockaddr_storage ss;
	struct rdma_cm_id *id;
	struct krp_addr bound;
	int ret;

	ret = krp_cm_address(run, addr, run->spec.port, &ss, failure);
	if (ret)
		return ret;
	id = rdma_create_id(run->net, listener_event, run, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return krp_server_cannot_listen(&run->spec, addr, PTR_ERR(id), failure);
	*out = id;
	if (run->spec.tos != KRP_UNSET)
		rdma_set_service_type(id, run->spec.tos);

	/* Without addr=, IPv4 has an id of its own. */
	ret = run->spec.addr.family ? 0 : rdma_set_afonly(id, 1);
	if (!ret)
		ret = bind_to(id, &ss);
	if (ret)
		return krp_server_cannot_listen(&run->spec, addr, ret, failure);
	if (id->device) {
		ret = krp_device_check_namespace(id->device, run->net,
						 run->spec.role == KRP_ROLE_LOOPBACK, failure);
		if (ret)
			return ret;
	}
	run->listener->port = krp_addr_from_socket(&bound, &id->route.addr.src_addr);
	ret = rdma_listen(id, KRP_BACKLOG);
	return ret ? krp_server_cannot_listen(&run->spec, addr, ret, failure) : 0;
}

static int listen_at(struct krp_run *run, const struct krp_addr *addr, struct rdma_cm_id **id)
{
	int tries = 0, ret;

	for (;;) {
		ret = try_listen(run, addr, id);
		if (ret != -EADDRINUSE || run->spec.port || ++tries == KRP_PORT_TRIES)
			return ret;
		krp_cm_destroy_id(*id);
		*id = NULL;
		run->result.failure = (struct krp_failure){};
	}
}

int krp_listener_open(struct krp_run *run)
{
	static const struct krp_addr any4 = { .family = AF_INET }, any6 = { .family = AF_INET6 };
	struct krp_listener *listener = krp_calloc(1, sizeof(*listener));
	struct krp_failure *failure = &run->result.failure;

	if (!listener)
		return krp_failure_set(failure, -ENOMEM, "free some memory", "no memory to listen");
	mutex_init(&listener->lock);
	INIT_LIST_HEAD(&listener->waiting);
	INIT_LIST_HEAD(&listener->expected);
	if (run->spec.role == KRP_ROLE_LOOPBACK)
		listener->secret = get_random_u64() | 1;
	run->listener = listener;

	if (krp_spec_is_direct(&run->spec))
		return 0;
	if (run->spec.addr.family)
		listen_at(run, &run->spec.addr, &listener->id[0]);
	else if (!listen_at(run, &any4, &listener->id[0]) && ipv6_mod_enabled())
		listen_at(run, &any6, &listener->id[1]);
	if (failure->err) {
		failure->end = run->spec.role;
		strscpy(failure->step, "starting to listen", sizeof(failure->step));
	}
	return failure->err;
}

struct krp_rdma *krp_listener_take(struct krp_listener *listener, struct krp_run *taker)
{
	struct krp_rdma *rdma;

	mutex_lock(&listener->lock);
	listener->taker = taker;
	rdma = list_first_entry_or_null(&listener->waiting, struct krp_rdma, waiting);
	if (rdma)
		list_del(&rdma->waiting);
	mutex_unlock(&listener->lock);
	return rdma;
}

void krp_listener_release(struct krp_listener *listener)
{
	mutex_lock(&listener->lock);
	listener->clients--;
	mutex_unlock(&listener->lock);
}

void krp_listener_close(struct krp_listener *listener)
{
	struct krp_rdma *rdma;
	size_t i;

	if (!listener)
		return;
	for (i = 0; i < ARRAY_SIZE(listener->id); i++) {
		if (listener->id[i])
			krp_cm_destroy_id(listener->id[i]);
		listener->id[i] = NULL;
	}
	mutex_lock(&listener->lock);
	listener->closed = true;
	mutex_unlock(&listener->lock);
	while ((rdma = krp_listener_take(listener, NULL)))
		krp_cm_reject_request(rdma);
}

void krp_listener_assign(struct krp_run *run, struct krp_rdma *rdma)
{
	run->incoming = rdma;
	if (!rdma->id)
		return;
	rdma_lock_handler(rdma->id);
	rdma->run = run;
	rdma_unlock_handler(rdma->id);
}

void krp_listener_expect(struct krp_run *run)
{
	struct krp_listener *listener = krp_run_server(run)->listener;

	if (run->ep.direct)
		return;
	mutex_lock(&listener->lock);
	list_add_tail(&run->expected, &listener->expected);
	mutex_unlock(&listener->lock);
}

struct krp_rdma *krp_listener_incoming(struct krp_run *run)
{
	struct krp_listener *listener = krp_run_server(run)->listener;
	struct krp_rdma *rdma;

	mutex_lock(&listener->lock);
	rdma = run->incoming;
	run->incoming = NULL;
	mutex_unlock(&listener->lock);
	return rdma;
}

void krp_listener_forget(struct krp_run *run)
{
	struct krp_listener *listener = krp_run_server(run)->listener;
	struct krp_rdma *rdma;

	if (!listener)
		return;
	mutex_lock(&listener->lock);
	list_del_init(&run->expected);
	mutex_unlock(&listener->lock);

	rdma = krp_listener_incoming(run);
	if (!IS_ERR_OR_NULL(rdma))
		krp_cm_reject_request(rdma);
}
