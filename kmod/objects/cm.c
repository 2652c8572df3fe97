// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The steps that use the connection manager. An id belongs to a listener, a QP or a group, and
 * its events wait in that object's inbox. The QP is the probe's own, so it is moved by hand.
 */
#include <net/if_inet6.h>
#include <net/ip.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_sa.h>

#include "objects.h"
#include "rdma/conn.h"

static u8 private_byte(u32 at)
{
	return 1 + at * 7 % 255;
}

static void fill_private(u8 *data)
{
	u32 i;

	for (i = 0; i < U8_MAX; i++)
		data[i] = private_byte(i);
}

static int move(struct rdma_cm_id *id, struct ib_qp *qp, enum ib_qp_state state)
{
	struct ib_qp_attr attr = { .qp_state = state };
	int mask, ret = rdma_init_qp_attr(id, &attr, &mask);

	if (ret)
		return ret;
	/* Before it connects, an id grants no rights. */
	attr.qp_access_flags |= IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ;
	return ib_modify_qp(qp, &attr, mask);
}

/* On iWARP, the driver takes the QP on from RTR. */
static int make_ready(struct krp_object *object, struct rdma_cm_id *id)
{
	enum ib_qp_state last = krp_objects_on_iwarp(object->all) ? IB_QPS_RTR : IB_QPS_RTS, state;
	int ret = 0;

	for (state = IB_QPS_INIT; state <= last && !ret; state++)
		ret = move(id, object->qp, state);
	return ret;
}

/* A wildcard listener can be reached from the network. It holds one request at a time. */
static bool keep_request(struct krp_object *listener, struct rdma_cm_id *id)
{
	const struct sockaddr_storage *from = &id->route.addr.dst_addr;
	struct krp_objects *all = listener->all;
	const struct krp_addr *ours = &all->run->spec.addr;
	struct krp_addr addr;
	bool kept;

	krp_addr_from_socket(&addr, from);
	spin_lock(&all->lock);
	kept = !listener->inbox.request && id->device == all->dev &&
	       !memcmp(addr.bytes, ours->bytes, sizeof(addr.bytes));
	if (kept)
		listener->inbox.request = id;
	spin_unlock(&all->lock);
	return kept;
}

static int take_group(struct krp_object *group, const struct rdma_ud_param *param)
{
	const struct in6_addr *gid = (const void *)&param->ah_attr.grh.dgid;
	struct rdma_ah_attr attr = param->ah_attr;
	struct ib_ah *ah;

	attr.grh.hop_limit = 1;
	/* The core resolves no MAC for a kernel consumer's AH. */
	if (attr.type == RDMA_AH_ATTR_TYPE_ROCE && ipv6_addr_v4mapped(gid))
		ip_eth_mc_map(gid->s6_addr32[3], (char *)attr.roce.dmac);
	else if (attr.type == RDMA_AH_ATTR_TYPE_ROCE)
		ipv6_eth_mc_map(gid, (char *)attr.roce.dmac);
	ah = rdma_create_ah(group->all->pd, &attr, RDMA_CREATE_AH_SLEEPABLE);
	if (IS_ERR(ah))
		return PTR_ERR(ah);
	group->mgid = attr.grh.dgid;
	group->mlid = rdma_ah_get_dlid(&attr);
	group->ah = ah;
	group->live = true;
	return 0;
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct krp_observation seen = { .kind = KRP_SEEN_CM, .code = event->event };
	const u8 *data = event->param.conn.private_data;
	struct krp_object *object = id->context;
	int status = event->status;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		status = rdma_resolve_route(id, krp_spec_resolve_ms(&object->all->run->spec));
		if (!status)
			return 0;
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		if (!keep_request(object, id))
			return -ECONNREFUSED;
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		status = make_ready(object, id);
		if (!status)
			status = rdma_accept(id, NULL);
		seen.code = status ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
		break;
	case RDMA_CM_EVENT_MULTICAST_JOIN:
		status = object->live ? 0 : take_group(object, &event->param.ud);
		break;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
	case RDMA_CM_EVENT_ADDR_CHANGE:
		return 0;
	default:
		break;
	}
	seen.value = status;
	if (data && krp_object_type(object) != KRP_OBJ_GROUP)
		seen.len = event->param.conn.private_data_len;
	while (seen.count < seen.len && data[seen.count] == private_byte(seen.count))
		seen.count++;
	spin_lock(&object->all->lock);
	kfifo_put(&object->inbox.events, seen);
	spin_unlock(&object->all->lock);
	krp_run_wake(object->all->run);
	return 0;
}

static bool take_event(struct krp_object *object, struct krp_observation *seen)
{
	bool taken;

	spin_lock(&object->all->lock);
	taken = kfifo_get(&object->inbox.events, seen);
	spin_unlock(&object->all->lock);
	return taken;
}

static struct rdma_cm_id *take_request(struct krp_object *listener)
{
	struct rdma_cm_id *id;

	spin_lock(&listener->all->lock);
	id = listener->inbox.request;
	listener->inbox.request = NULL;
	spin_unlock(&listener->all->lock);
	return id;
}

int krp_object_wait_for_cm(struct krp_objects *all, struct krp_object *object)
{
	struct krp_observation seen = {};
	int ret;

	/* A connect that failed at once has left no id, and brings no event. */
	ret = krp_objects_await(all, object, !object->id || take_event(object, &seen));
	if (seen.kind)
		krp_objects_log(all, object, seen);
	return ret;
}

/* Any other event than @wanted counts as the step's refusal. */
static int expect(struct krp_objects *all, struct krp_object *object,
		  enum rdma_cm_event_type wanted)
{
	struct krp_observation seen = {};
	int ret = krp_objects_await(all, object, take_event(object, &seen));

	if (seen.kind && (seen.code != wanted || seen.value))
		krp_objects_called(all, object, (s64)seen.value < 0 ? seen.value : -ECONNABORTED);
	return ret;
}

static int create_id(struct krp_objects *all, struct krp_object *object,
		     enum rdma_ucm_port_space ps)
{
	struct rdma_cm_id *id;

	if (!all->addr.ss_family)
		return krp_fail(&all->run->ep, -EOPNOTSUPP, "name the port by addr=",
				"the connection manager needs the port's IP address");
	if (object->id)
		return krp_objects_misuse(all, "that object is in use, so destroy it first");
	id = rdma_create_id(all->run->net, cm_event, object, ps,
			    ps == RDMA_PS_UDP ? IB_QPT_UD : IB_QPT_RC);
	if (IS_ERR(id))
		return krp_objects_no_memory(all);
	object->id = id;
	return 0;
}

void krp_object_leave(struct krp_object *object)
{
	struct rdma_cm_id *request;

	if (!object->id)
		return;
	krp_cm_destroy_id(object->id);
	object->id = NULL;
	request = take_request(object);
	if (request)
		krp_cm_destroy_id(request);
	kfifo_reset(&object->inbox.events);
}

static u16 port_of(const struct krp_object *listener)
{
	const struct sockaddr_storage *ss = &listener->id->route.addr.src_addr;

	/* Both families have it at the same place. */
	return be16_to_cpu(((const struct sockaddr_in *)ss)->sin_port);
}

static struct sockaddr *with_port(struct sockaddr_storage *ss, u16 port)
{
	((struct sockaddr_in *)ss)->sin_port = cpu_to_be16(port);
	return (struct sockaddr *)ss;
}

static int listen_on(struct krp_objects *all, struct krp_object *listener, enum krp_listen_any any,
		     u16 port)
{
	bool ipv4 = (all->addr.ss_family == AF_INET) == (any == KRP_ANY_SAME);
	struct sockaddr_storage ss = { .ss_family = ipv4 ? AF_INET : AF_INET6 };
	int tries = 0, ret;

	if (!any)
		ss = all->addr;
	do {
		krp_object_leave(listener);
		ret = create_id(all, listener, RDMA_PS_TCP);
		if (ret)
			return ret;
		rdma_set_afonly(listener->id, 1);
		ret = rdma_bind_addr(listener->id, with_port(&ss, port));
		if (!ret)
			ret = rdma_listen(listener->id, 8);
	} while (ret == -EADDRINUSE && !port && ++tries < KRP_PORT_TRIES);
	listener->live = !ret;
	if (ret)
		krp_object_leave(listener);
	return krp_objects_called(all, listener, ret);
}

int krp_object_listen(struct krp_objects *all, struct krp_object *object, u32 nth)
{
	const struct krp_object *other = krp_object_arg(all, KRP_OA_PORT, nth);

	if (object->live)
		return krp_objects_misuse(all, "that listener exists, so destroy it first");
	return listen_on(all, object, krp_objects_arg(all, KRP_OA_ANY), other ? port_of(other) : 0);
}

static struct rdma_conn_param conn_param(const struct krp_object *object, u8 *data)
{
	const u64 len = krp_objects_arg(object->all, KRP_OA_DATA);

	fill_private(data);
	return (struct rdma_conn_param){
		.private_data = len ? data : NULL,
		.private_data_len = len,
		.initiator_depth = 1,
		.responder_resources = 1,
		.retry_count = KRP_RETRIES,
		.rnr_retry_count = KRP_RETRIES,
		.srq = !!object->qp->srq,
		.qp_num = object->qp->qp_num,
	};
}

static int resolve(struct krp_objects *all, struct krp_object *object, u16 port)
{
	struct sockaddr_storage from = all->addr, to = all->addr;
	int ret;

	ret = create_id(all, object, RDMA_PS_TCP);
	if (ret)
		return ret;
	ret = rdma_resolve_addr(object->id, (struct sockaddr *)&from, with_port(&to, port),
				krp_spec_resolve_ms(&all->run->spec));
	if (ret)
		return krp_objects_called(all, object, ret);
	ret = expect(all, object, RDMA_CM_EVENT_ROUTE_RESOLVED);
	if (ret || all->step_over)
		return ret;
	if (object->id->device != all->dev)
		return krp_fail(&all->run->ep, -EOPNOTSUPP, "remove one of the two from its interface",
				"the address of %s also leads to %s", dev_name(&all->dev->dev),
				dev_name(&object->id->device->dev));
	return 0;
}

static int connect_to(struct krp_objects *all, struct krp_object *object, u16 port)
{
	struct rdma_conn_param param;
	int tries = 0, ret;
	u8 data[U8_MAX];

	do {
		ret = resolve(all, object, port);
		if (ret || all->step_over)
			return ret;
		param = conn_param(object, data);
		/* The QP outlives the ids, so it is moved only once. */
		if (!tries)
			ret = krp_objects_on_iwarp(all) ? make_ready(object, object->id) :
							  move(object->id, object->qp, IB_QPS_INIT);
		if (!ret)
			ret = rdma_connect(object->id, &param);
		if (ret)
			krp_object_leave(object);
	} while ((ret == -EADDRINUSE || ret == -EADDRNOTAVAIL) && ++tries < KRP_PORT_TRIES);
	object->state = IB_QPS_RTS;
	return krp_objects_called(all, object, ret);
}

int krp_object_connect(struct krp_objects *all, struct krp_object *object, u32 nth)
{
	return connect_to(all, object, port_of(krp_object_arg(all, KRP_OA_WITH, nth)));
}

static int accept_from(struct krp_objects *all, struct krp_object *object,
		       struct krp_object *listener)
{
	struct rdma_conn_param param;
	struct rdma_cm_id *id = NULL;
	u8 data[U8_MAX];
	int ret;

	if (object->id)
		return krp_objects_misuse(all, "that QP is in use, so destroy it first");
	ret = krp_objects_await(all, listener, id = take_request(listener));
	if (!id)
		return ret;
	object->id = id;
	object->state = IB_QPS_RTS;
	param = conn_param(object, data);
	rdma_lock_handler(id);
	id->context = object;
	ret = make_ready(object, id);
	if (!ret)
		ret = rdma_accept(id, &param);
	rdma_unlock_handler(id);
	/* That answers the request, which an iWARP client's teardown would wait for. */
	if (ret)
		krp_object_leave(object);
	return krp_objects_called(all, object, ret);
}

int krp_object_accept(struct krp_objects *all, struct krp_object *object, u32 nth)
{
	return accept_from(all, object, krp_object_arg(all, KRP_OA_WITH, nth));
}

int krp_object_reject(struct krp_objects *all, struct krp_object *object, u32 nth)
{
	u8 data[U8_MAX], len = krp_objects_arg(all, KRP_OA_DATA);
	struct rdma_cm_id *id = NULL;
	int ret;

	ret = krp_objects_await(all, object, id = take_request(object));
	if (!id)
		return ret;
	fill_private(data);
	ret = rdma_reject(id, len ? data : NULL, len, IB_CM_REJ_CONSUMER_DEFINED);
	krp_cm_destroy_id(id);
	return krp_objects_called(all, object, ret);
}

int krp_object_disconnect(struct krp_objects *all, struct krp_object *object, u32 nth)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	int ret = 0;

	if (!object->id)
		return krp_objects_misuse(all, "that QP has no connection");
	if (!krp_objects_on_iwarp(all))
		ret = ib_modify_qp(object->qp, &attr, IB_QP_STATE);
	if (!ret)
		ret = rdma_disconnect(object->id);
	return krp_objects_called(all, object, ret);
}

int krp_object_link_by_cm(struct krp_objects *all, struct krp_object *from, struct krp_object *to)
{
	struct krp_object *listener = &all->linker;
	int ret;

	if (from == to)
		return krp_objects_called(all, from, -EOPNOTSUPP);
	krp_objects_start_wait(all);
	ret = listen_on(all, listener, KRP_ANY_NONE, 0);
	if (!ret && !all->step_over)
		ret = connect_to(all, from, port_of(listener));
	if (!ret && !all->step_over)
		ret = accept_from(all, to, listener);
	if (!ret && !all->step_over)
		ret = expect(all, from, RDMA_CM_EVENT_ESTABLISHED);
	if (!ret && !all->step_over)
		ret = expect(all, to, RDMA_CM_EVENT_ESTABLISHED);
	krp_object_leave(listener);
	return ret;
}

/* The group is a random one of the organisation-local scope, and no router forwards to it. */
int krp_object_join(struct krp_objects *all, struct krp_object *group)
{
	u32 number = (all->limit[KRP_LIMIT_SEED] + (u16)group->name) & 0x3ffff;
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = cpu_to_be32(0xefc00000 | number),
	};
	struct sockaddr_storage from = all->addr;
	int ret;

	if (from.ss_family == AF_INET6 || !all->limit[KRP_LIMIT_GROUPS])
		return krp_objects_called(all, group, -EOPNOTSUPP);
	ret = create_id(all, group, RDMA_PS_UDP);
	if (ret)
		return ret;
	ret = rdma_bind_addr(group->id, (struct sockaddr *)&from);
	if (!ret && group->id->device != all->dev)
		ret = -EOPNOTSUPP;
	if (!ret)
		ret = rdma_join_multicast(group->id, (struct sockaddr *)&address,
					  BIT(FULLMEMBER_JOIN), NULL);
	if (ret)
		return krp_objects_called(all, group, ret);
	return expect(all, group, RDMA_CM_EVENT_MULTICAST_JOIN);
}
