// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The connection manager: resolving, connecting, accepting, and its events. */
#include <linux/netdevice.h>
#include <linux/sched/signal.h>
#include <rdma/ib_cm.h>

#include "conn.h"
#include "listener.h"
#include "trace.h"

static void set_stage(struct krp_rdma *rdma, enum krp_cm_stage stage, int detail)
{
	/* The first failure stands, but a device's removal explains any other. */
	if (rdma->state.stage > KRP_CM_UP && stage != KRP_CM_REMOVED)
		return;
	WRITE_ONCE(rdma->state.detail, detail);
	/* Pairs with krp_cm_read_state(). */
	smp_store_release(&rdma->state.stage, stage);
	krp_run_wake(rdma->run);
}

void krp_cm_read_state(struct krp_conn *conn, struct krp_cm_state *state)
{
	const struct krp_cm_state *now = &conn->rdma->state;

	/* Pairs with set_stage(). */
	*state = (struct krp_cm_state){ .stage = smp_load_acquire(&now->stage) };
	if (krp_rdma_is_removed(conn->rdma))
		state->stage = KRP_CM_REMOVED;
	state->event = READ_ONCE(now->event);
	if (state->stage < KRP_CM_UP)
		return;
	state->detail = READ_ONCE(now->detail);
	state->hello = now->hello;
}

static void unresolved(struct krp_rdma *rdma, int err)
{
	bool silent = err == -ETIMEDOUT || err == -EHOSTUNREACH || err == -ENODATA;

	set_stage(rdma, silent ? KRP_CM_NO_ROUTE : KRP_CM_NO_DEVICE, err);
}

static void answered(struct krp_rdma *rdma, const struct rdma_cm_event *event,
		     enum krp_cm_stage stage)
{
	const struct rdma_conn_param *param = &event->param.conn;

	/* Only a client passes through RESOLVED. A server keeps the request's hello. */
	if (rdma->state.stage == KRP_CM_RESOLVED)
		rdma->state.hello = krp_hello_decode(param->private_data, param->private_data_len);
	set_stage(rdma, stage, event->status);
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct krp_rdma *rdma = id->context;
	int ret;

	trace_krping_cm_event(rdma->run->id, event);
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		ret = rdma_resolve_route(id, krp_spec_resolve_ms(&rdma->run->spec));
		if (ret)
			unresolved(rdma, ret);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
		unresolved(rdma, event->status);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		set_stage(rdma, KRP_CM_RESOLVED, 0);
		break;
	case RDMA_CM_EVENT_ROUTE_ERROR:
		set_stage(rdma, KRP_CM_NO_ROUTE, event->status);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		answered(rdma, event, KRP_CM_UP);
		break;
	case RDMA_CM_EVENT_REJECTED:
		answered(rdma, event, KRP_CM_REFUSED);
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		set_stage(rdma, KRP_CM_UNREACHABLE, event->status);
		break;
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		set_stage(rdma, KRP_CM_DOWN, event->status);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		set_stage(rdma, KRP_CM_REMOVED, 0);
		break;
	default:
		break;
	}
	return 0;
}

static struct krp_rdma *rdma_alloc(struct krp_run *run)
{
	struct krp_rdma *rdma = krp_calloc(1, sizeof(*rdma));

	if (!rdma)
		return NULL;
	rdma->run = run;
	INIT_LIST_HEAD(&rdma->buffers);
	INIT_LIST_HEAD(&rdma->regions);
	return rdma;
}

int krp_cm_attach(struct krp_conn *conn)
{
	struct krp_run *run = krp_run_of(conn->ep);
	struct krp_rdma *rdma = rdma_alloc(run);

	if (!rdma)
		return krp_fail(conn->ep, -ENOMEM, "free some memory",
				"no memory for a connection");
	rdma->port = run->port;
	rdma->conn = conn;
	conn->rdma = rdma;
	return 0;
}

static u32 find_interface(struct net *net, const char *name)
{
	struct net_device *dev;
	int index;

	rcu_read_lock();
	dev = dev_get_by_name_rcu(net, name);
	if (!dev && !kstrtoint(name, 10, &index))
		dev = dev_get_by_index_rcu(net, index);
	index = dev ? dev->ifindex : 0;
	rcu_read_unlock();
	return index;
}

int krp_cm_address(struct krp_run *run, const struct krp_addr *addr, u16 port,
		   struct sockaddr_storage *ss, struct krp_failure *failure)
{
	struct sockaddr_in6 *in6 = (struct sockaddr_in6 *)ss;

	krp_addr_to_socket(addr, port, ss);
	if (!addr->scope[0])
		return 0;
	in6->sin6_scope_id = find_interface(run->net, addr->scope);
	return in6->sin6_scope_id ? 0 : krp_spec_no_such_interface(addr, failure);
}

int krp_cm_resolve(struct krp_conn *conn, u32 timeout_ms)
{
	const struct krp_spec *spec = krp_spec_of(conn->ep);
	struct krp_run *run = krp_run_of(conn->ep);
	struct sockaddr_storage src, dst;
	struct krp_rdma *rdma;
	struct rdma_cm_id *id;
	int ret;

	ret = krp_cm_address(run, &spec->addr, spec->port, &dst, krp_failure_of(conn->ep));
	if (ret)
		return ret;
	ret = krp_cm_address(run, &spec->src_addr, 0, &src, krp_failure_of(conn->ep));
	if (ret)
		return ret;
	rdma = rdma_alloc(run);
	id = rdma ? rdma_create_id(run->net, cm_event, rdma, RDMA_PS_TCP, IB_QPT_RC) : NULL;
	if (IS_ERR_OR_NULL(id)) {
		krp_free(rdma);
		return krp_fail(conn->ep, -ENOMEM, "free some memory",
				"no memory for a connection");
	}
	rdma->id = id;
	rdma->conn = conn;
	conn->rdma = rdma;

	if (spec->tos != KRP_UNSET)
		rdma_set_service_type(id, spec->tos);
	ret = rdma_resolve_addr(id, spec->src_addr.family ? (struct sockaddr *)&src : NULL,
				(struct sockaddr *)&dst, timeout_ms);
	if (ret == -ENOMEM)
		return krp_fail(conn->ep, ret, "free some memory",
				"no memory to resolve an address");
	if (ret) {
		rdma_lock_handler(id);
		unresolved(rdma, ret);
		rdma_unlock_handler(id);
	}
	return 0;
}

struct krp_rdma *krp_cm_from_request(struct krp_run *run, struct rdma_cm_id *id,
				     const struct rdma_conn_param *param,
				     const struct krp_hello *hello)
{
	struct krp_rdma *rdma = rdma_alloc(run);

	if (!rdma)
		return NULL;
	rdma->id = id;
	rdma->state.hello = *hello;
	/* The core has already swapped these two to our point of view. */
	rdma->peer_reads = param->responder_resources;
	rdma->peer_serves = param->initiator_depth;
	id->context = rdma;
	id->event_handler = cm_event;
	return rdma;
}

bool krp_cm_adopt(struct krp_conn *conn)
{
	struct krp_rdma *rdma = krp_listener_incoming(krp_run_of(conn->ep));

	if (!IS_ERR_OR_NULL(rdma)) {
		conn->rdma = rdma;
		rdma->conn = conn;
	}
	return rdma;
}

static struct rdma_conn_param conn_param(const struct krp_rdma *rdma,
					 const struct krp_wire_hello *hello, u8 reads, u8 serves)
{
	const struct ib_device_attr *attrs = &rdma->id->device->attrs;

	return (struct rdma_conn_param){
		.private_data = hello,
		.private_data_len = hello ? sizeof(*hello) : 0,
		.initiator_depth = min_t(u32, reads, attrs->max_qp_init_rd_atom),
		.responder_resources = min_t(u32, serves, attrs->max_qp_rd_atom),
		.retry_count = KRP_RETRIES,
		.rnr_retry_count = KRP_RETRIES,
	};
}

struct alarm_work {
	struct delayed_work work;
	struct task_struct *task;
};

static void send_alarm(struct work_struct *work)
{
	send_sig(SIGINT, container_of(work, struct alarm_work, work.work)->task, 1);
}

/* siw connects its TCP socket in this call, and only a signal cuts that short. */
static int connect_interruptibly(struct krp_rdma *rdma, struct rdma_conn_param *param)
{
	struct alarm_work alarm = { .task = current };
	int ret = -EINTR;

	allow_signal(SIGINT);
	INIT_DELAYED_WORK_ONSTACK(&alarm.work, send_alarm);
	queue_delayed_work(system_long_wq, &alarm.work,
			   msecs_to_jiffies(krp_spec_timeout_ms(&rdma->run->spec)));
	if (!READ_ONCE(rdma->run->stop))
		ret = rdma_connect(rdma->id, param);
	cancel_delayed_work_sync(&alarm.work);
	destroy_delayed_work_on_stack(&alarm.work);
	disallow_signal(SIGINT);
	return ret;
}

int krp_cm_connect(struct krp_conn *conn, const struct krp_wire_hello *hello)
{
	/* The control connection may be to rping, which expects no more than one. */
	u8 depth = krp_is_ctrl(conn) ? 1 : U8_MAX;
	struct krp_rdma *rdma = conn->rdma;
	struct rdma_conn_param param = conn_param(rdma, hello, depth, depth);
	int ret = connect_interruptibly(rdma, &param);
	enum krp_cm_stage stage;

	switch (ret) {
	case 0:
	case -EINTR:
	case -ERESTARTSYS:
		/* The wait loop sees the stop or the timeout. */
		return 0;
	case -EADDRINUSE:
	case -EADDRNOTAVAIL:
		stage = KRP_CM_PORT_TAKEN;
		break;
	case -ECONNREFUSED:
	case -ECONNRESET:
	case -EPIPE:
		stage = KRP_CM_REFUSED;
		break;
	case -EHOSTUNREACH:
	case -ENETUNREACH:
	case -ETIMEDOUT:
		stage = KRP_CM_UNREACHABLE;
		break;
	default:
		return krp_verb_failed(rdma, "connect", ret);
	}
	rdma_lock_handler(rdma->id);
	set_stage(rdma, stage, ret);
	rdma_unlock_handler(rdma->id);
	return 0;
}

int krp_cm_accept(struct krp_conn *conn, const struct krp_wire_hello *hello)
{
	struct krp_rdma *rdma = conn->rdma;
	/* Without MPA v2, iWARP passes no depths, and a ping needs one READ. */
	struct rdma_conn_param param = conn_param(rdma, hello, rdma->peer_serves ?: 1,
						  rdma->peer_reads);
	int ret;

	rdma_lock_handler(rdma->id);
	ret = rdma_accept(rdma->id, &param);
	rdma_unlock_handler(rdma->id);
	if (ret == -ECONNRESET)
		return krp_fail_as(conn->ep, KRP_REASON_CONN_LOST, "read the client's log",
				   "the client left before it was accepted");
	return ret ? krp_verb_failed(rdma, "accept the client", ret) : 0;
}

void krp_cm_reject(struct rdma_cm_id *id, enum krp_hello_kind why)
{
	struct krp_wire_hello hello = krp_hello_encode(why, 0);

	rdma_reject(id, &hello, sizeof(hello), IB_CM_REJ_CONSUMER_DEFINED);
}

void krp_cm_reject_request(struct krp_rdma *rdma)
{
	if (rdma->id)
		krp_cm_reject(rdma->id, KRP_HELLO_BUSY);
	krp_port_close(&rdma->port);
	krp_cm_destroy(rdma);
}

/* The core lets a removal go on before it drops the id's GID, whose table may then be gone. */
void krp_cm_destroy_id(struct rdma_cm_id *id)
{
	struct ib_device *dev = READ_ONCE(id->device);
	bool held = dev && ib_device_try_get(dev);

	rdma_destroy_id(id);
	if (held)
		ib_device_put(dev);
}

void krp_cm_destroy(struct krp_rdma *rdma)
{
	if (rdma->id)
		krp_cm_destroy_id(rdma->id);
	krp_free(rdma);
}
