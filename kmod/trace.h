/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a run asked of the driver, and what came back: events/krping/ in tracefs. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM krping

#ifndef _KRP_TRACE_H
#include <rdma/rdma_cm.h>

#include "portable/engine.h"
#endif

#if !defined(_KRP_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _KRP_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(krping_cm_event,
	    TP_PROTO(u32 run, const struct rdma_cm_event *event),
	    TP_ARGS(run, event),
	    TP_STRUCT__entry(__field(u32, run)
			     __array(char, event, 24)
			     __field(int, status)),
	    TP_fast_assign(__entry->run = run;
			   strscpy(__entry->event, rdma_event_msg(event->event),
				   sizeof(__entry->event));
			   __entry->status = event->status;),
	    TP_printk("run=%u event=%s status=%d", __entry->run, __entry->event, __entry->status));

TRACE_EVENT(krping_register,
	    TP_PROTO(u32 run, const struct ib_mr *mr, u8 rights),
	    TP_ARGS(run, mr, rights),
	    TP_STRUCT__entry(__field(u64, iova)
			     __field(u64, len)
			     __field(u32, run)
			     __field(u32, key)
			     __field(u32, page_size)
			     __field(u8, rights)),
	    TP_fast_assign(__entry->iova = mr->iova;
			   __entry->len = mr->length;
			   __entry->run = run;
			   __entry->key = mr->rkey;
			   __entry->page_size = mr->page_size;
			   __entry->rights = rights;),
	    TP_printk("run=%u key=0x%x iova=0x%llx len=%llu page_size=%u rights=0x%x",
		      __entry->run, __entry->key, __entry->iova, __entry->len, __entry->page_size,
		      __entry->rights));

TRACE_EVENT(krping_post,
	    TP_PROTO(u32 run, u32 qp, u32 slot, const struct krp_wr *wr),
	    TP_ARGS(run, qp, slot, wr),
	    TP_STRUCT__entry(__field(u64, addr)
			     __field(u64, remote_addr)
			     __field(u32, run)
			     __field(u32, qp)
			     __field(u32, slot)
			     __field(u32, len)
			     __field(u32, lkey)
			     __field(u32, rkey)
			     __array(char, opcode, 20)
			     __field(bool, signaled)),
	    TP_fast_assign(__entry->addr = wr->req.addr;
			   __entry->remote_addr = wr->req.remote_addr;
			   __entry->run = run;
			   __entry->qp = qp;
			   __entry->slot = slot;
			   __entry->len = wr->req.len;
			   __entry->lkey = wr->req.lkey;
			   __entry->rkey = wr->req.rkey;
			   strscpy(__entry->opcode, krp_opcode_name(wr->req.opcode),
				   sizeof(__entry->opcode));
			   __entry->signaled = wr->flags & KRP_WR_SIGNALED;),
	    TP_printk("run=%u qp=%u slot=%u %s addr=0x%llx len=%u lkey=0x%x remote=0x%llx rkey=0x%x signaled=%d",
		      __entry->run, __entry->qp, __entry->slot, __entry->opcode,
		      __entry->addr, __entry->len, __entry->lkey, __entry->remote_addr,
		      __entry->rkey, __entry->signaled));

TRACE_EVENT(krping_completion,
	    TP_PROTO(u32 run, u32 qp, const struct krp_completion *done),
	    TP_ARGS(run, qp, done),
	    TP_STRUCT__entry(__field(u32, run)
			     __field(u32, qp)
			     __field(u32, slot)
			     __field(u32, vendor_err)
			     __field(u32, len)
			     __field(u16, status)
			     __field(bool, is_recv)),
	    TP_fast_assign(__entry->run = run;
			   __entry->qp = qp;
			   __entry->slot = done->slot;
			   __entry->vendor_err = done->vendor_err;
			   __entry->len = done->len;
			   __entry->status = done->status;
			   __entry->is_recv = done->is_recv;),
	    TP_printk("run=%u qp=%u %s slot=%u status=%u vendor_err=0x%x len=%u", __entry->run,
		      __entry->qp, __entry->is_recv ? "recv" : "send", __entry->slot,
		      __entry->status, __entry->vendor_err, __entry->len));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
