// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/netdevice.h>
#include <linux/sched/signal.h>
#include <rdma/ib_cm.h>

#include "cm.h"
#include "trace.h"

/* The most that the fields hold; for receiver-not-ready it means for ever. */
#define KRP_RETRIES 7

static void set_phase(struct krp_conn *conn, enum krp_phase phase, int detail)
{
	/* The first bad news stands, but a removal explains any. */
	if (conn->status.phase > KRP_PHASE_UP && phase != KRP_PHASE_REMOVED)
		return;
	WRITE_ONCE(conn->status.detail, detail);
	/* Pairs with krp_conn_status(). */
	smp_store_release(&conn->status.phase, phase);
	krp_run_wake(conn->run);
}

void krp_conn_status(struct krp_link *link, struct krp_conn_status *status)
{
	const struct krp_conn_status *now = &link->conn->status;

	/* Pairs with set_phase(). */
	*status = (struct krp_conn_status){ .phase = smp_load_acquire(&now->phase) };
	status->event = READ_ONCE(now->event);
	if (status->phase < KRP_PHASE_UP)
		return;
	status->detail = READ_ONCE(now->detail);
	status->hello = now->hello;
}

static void unresolved(struct krp_conn *conn, int err)
{
	bool silent = err == -ETIMEDOUT || err == -EHOSTUNREACH || err == -ENODATA;

	set_phase(conn, silent ? KRP_PHASE_NO_ROUTE : KRP_PHASE_NO_DEVICE, err);
}

static void answered(struct krp_conn *conn, const struct rdma_cm_event *event, enum krp_phase phase)
{
	const struct rdma_conn_param *param = &event->param.conn;

	/* A server's hello is the request's, and it never is resolved. */
	if (conn->status.phase == KRP_PHASE_RESOLVED)
		conn->status.hello = krp_hello_decode(param->private_data, param->private_data_len);
	set_phase(conn, phase, event->status);
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct krp_conn *conn = id->context;
	int ret;

	trace_krping_cm_event(conn->run->id, event);
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		ret = rdma_resolve_route(id, krp_spec_resolve_ms(&conn->run->spec));
		if (ret)
			unresolved(conn, ret);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
		unresolved(conn, event->status);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		set_phase(conn, KRP_PHASE_RESOLVED, 0);
		break;
	case RDMA_CM_EVENT_ROUTE_ERROR:
		set_phase(conn, KRP_PHASE_NO_ROUTE, event->status);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		answered(conn, event, KRP_PHASE_UP);
		break;
	case RDMA_CM_EVENT_REJECTED:
		answered(conn, event, KRP_PHASE_REFUSED);
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		set_phase(conn, KRP_PHASE_UNREACHABLE, event->status);
		break;
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		set_phase(conn, KRP_PHASE_DOWN, event->status);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		set_phase(conn, KRP_PHASE_REMOVED, 0);
		break;
	default:
		break;
	}
	return 0;
}

static struct krp_conn *conn_alloc(struct krp_run *run)
{
	struct krp_conn *conn = krp_calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->run = run;
	INIT_LIST_HEAD(&conn->buffers);
	INIT_LIST_HEAD(&conn->regions);
	krp_fmr_pool_init(&conn->fmr);
	return conn;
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
		   struct sockaddr_storage *ss)
{
	struct sockaddr_in6 *in6 = (struct sockaddr_in6 *)ss;

	krp_addr_to_socket(addr, port, ss);
	if (!addr->scope[0])
		return 0;
	in6->sin6_scope_id = find_interface(run->net, addr->scope);
	if (in6->sin6_scope_id)
		return 0;
	return krp_fail(&run->end, -EINVAL, "put an interface that 'ip link' lists after the %",
			"there is no interface '%s'", addr->scope);
}

int krp_conn_resolve(struct krp_link *link, u32 address_ms)
{
	const struct krp_spec *spec = krp_spec_of(link->end);
	struct krp_run *run = krp_run_of(link->end);
	struct sockaddr_storage src, dst;
	struct krp_conn *conn;
	struct rdma_cm_id *id;
	int ret;

	ret = krp_cm_address(run, &spec->addr, spec->port, &dst) ?:
	      krp_cm_address(run, &spec->src_addr, 0, &src);
	if (ret)
		return ret;
	conn = conn_alloc(run);
	id = conn ? rdma_create_id(run->net, cm_event, conn, RDMA_PS_TCP, IB_QPT_RC) : NULL;
	if (IS_ERR_OR_NULL(id)) {
		krp_free(conn);
		return krp_fail(link->end, -ENOMEM, "free some memory", "no memory for a connection");
	}
	conn->id = id;
	conn->link = link;
	link->conn = conn;

	if (spec->tos != KRP_UNSET)
		rdma_set_service_type(id, spec->tos);
	ret = rdma_resolve_addr(id, spec->src_addr.family ? (struct sockaddr *)&src : NULL,
				(struct sockaddr *)&dst, address_ms);
	if (ret == -ENOMEM)
		return krp_fail(link->end, ret, "free some memory", "no memory to resolve the address");
	if (ret) {
		rdma_lock_handler(id);
		unresolved(conn, ret);
		rdma_unlock_handler(id);
	}
	return 0;
}

struct krp_conn *krp_cm_from_request(struct krp_run *run, struct rdma_cm_id *id,
				     const struct rdma_conn_param *param,
				     const struct krp_hello *hello)
{
	struct krp_conn *conn = conn_alloc(run);

	if (!conn)
		return NULL;
	conn->id = id;
	conn->status.hello = *hello;
	/* The event gives both from our side. */
	conn->peer_reads = param->responder_resources;
	conn->peer_serves = param->initiator_depth;
	id->context = conn;
	id->event_handler = cm_event;
	return conn;
}

void krp_cm_hand_over(struct krp_conn *conn, struct krp_run *run)
{
	rdma_lock_handler(conn->id);
	conn->run = run;
	rdma_unlock_handler(conn->id);
}

bool krp_conn_adopt(struct krp_link *link)
{
	link->conn = krp_listener_incoming(krp_run_of(link->end));
	if (link->conn)
		link->conn->link = link;
	return link->conn;
}

static struct rdma_conn_param conn_param(const struct krp_conn *conn,
					 const struct krp_wire_hello *hello, u8 reads, u8 serves)
{
	const struct ib_device_attr *attrs = &conn->id->device->attrs;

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

static void ring_alarm(struct work_struct *work)
{
	send_sig(SIGINT, container_of(work, struct alarm_work, work.work)->task, 1);
}

/* siw connects its TCP socket in this call, and only a signal cuts that short. */
static int connect_interruptibly(struct krp_conn *conn, struct rdma_conn_param *param)
{
	struct alarm_work alarm = { .task = current };
	int ret = -EINTR;

	allow_signal(SIGINT);
	INIT_DELAYED_WORK_ONSTACK(&alarm.work, ring_alarm);
	queue_delayed_work(system_long_wq, &alarm.work,
			   msecs_to_jiffies(krp_spec_timeout_ms(&conn->run->spec)));
	if (!READ_ONCE(conn->run->stop))
		ret = rdma_connect(conn->id, param);
	cancel_delayed_work_sync(&alarm.work);
	destroy_delayed_work_on_stack(&alarm.work);
	disallow_signal(SIGINT);
	return ret;
}

int krp_conn_connect(struct krp_link *link, const struct krp_wire_hello *hello)
{
	/* The first connection may be to rping, which expects no more than one. */
	u8 depth = link == &link->end->first ? 1 : U8_MAX;
	struct krp_conn *conn = link->conn;
	struct rdma_conn_param param = conn_param(conn, hello, depth, depth);
	int ret = connect_interruptibly(conn, &param);

	switch (ret) {
	case 0:
	case -EINTR:
	case -ERESTARTSYS:
		/* The next step sees the stop or the timeout. */
		return 0;
	case -ECONNREFUSED:
	case -ECONNRESET:
	case -EPIPE:
	case -EHOSTUNREACH:
	case -ENETUNREACH:
	case -ETIMEDOUT:
		rdma_lock_handler(conn->id);
		set_phase(conn, ret == -ECONNREFUSED || ret == -ECONNRESET || ret == -EPIPE ?
			  KRP_PHASE_REFUSED : KRP_PHASE_UNREACHABLE, ret);
		rdma_unlock_handler(conn->id);
		return 0;
	default:
		return krp_conn_cannot(conn, "connect", ret);
	}
}

int krp_conn_accept(struct krp_link *link, const struct krp_wire_hello *hello)
{
	struct krp_conn *conn = link->conn;
	/* Without MPA v2, iWARP passes no depths, and a ping needs one READ. */
	struct rdma_conn_param param = conn_param(conn, hello, conn->peer_serves ?: 1,
						  conn->peer_reads);
	int ret;

	rdma_lock_handler(conn->id);
	ret = rdma_accept(conn->id, &param);
	rdma_unlock_handler(conn->id);
	if (ret == -ECONNRESET)
		return krp_fail_as(link->end, KRP_CERTAIN_LOST, ret, "read the client's log",
				   "the client left before it was accepted");
	return ret ? krp_conn_cannot(conn, "accept the client", ret) : 0;
}

void krp_cm_reject(struct rdma_cm_id *id, enum krp_hello_kind why)
{
	struct krp_wire_hello hello = krp_hello_encode(why, 0);

	rdma_reject(id, &hello, sizeof(hello), IB_CM_REJ_CONSUMER_DEFINED);
}

void krp_cm_turn_away(struct krp_conn *conn)
{
	krp_cm_reject(conn->id, KRP_HELLO_BUSY);
	krp_cm_destroy(conn);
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

void krp_cm_destroy(struct krp_conn *conn)
{
	krp_cm_destroy_id(conn->id);
	krp_free(conn);
}
