// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One transfer, made rightly or wrongly on request. It lets the faults be tested without the
 * module that they are there to test.
 *
 * Write "ADDRESS write|read|send FLAG..." to debugfs's krp_faults/exercise, then read it.
 */
#include <linux/uaccess.h>

#include "faults.h"
#include "loop.h"

#define PAGES		4
#define SKIP		100
#define INLINE_BYTES	48

enum flag {
	WRITE_OP, READ_OP, SEND_OP,
	DMA_KEYS,	/* in place of fast registration */
	INLINE_DATA,
	PARTIAL,	/* map from an sg_offset, and more pages than the region holds */
	LOCAL_SINK,	/* a READ's sink lacks remote write */
	NO_DEVICE_SYNC,
	NO_CPU_SYNC,
	IMPATIENT,	/* no completion is expected */
};

static const char *const flag_names[] = {
	"write", "read", "send", "dma", "inline", "partial", "local_sink", "no_device_sync",
	"no_cpu_sync", "impatient",
};

struct buffer {
	u8 *memory;
	struct scatterlist sgl[PAGES];
	int nents;	/* mapped */
	struct ib_mr *mr;
	struct ib_sge sge;
	u32 rkey;
};

struct transfer {
	unsigned long flags;
	struct kf_loop loop;
	struct buffer source, sink;
	struct ib_wc wc;	/* the last, or the first in error */
};

static DEFINE_MUTEX(report_lock);
static char report[160];

static bool has(const struct transfer *t, enum flag flag)
{
	return t->flags & BIT(flag);
}

static u8 *byte_at(const struct transfer *t, struct buffer *buf, u32 offset)
{
	u32 piece = buf->sgl[0].length;

	offset += has(t, PARTIAL) ? SKIP : 0;
	return (u8 *)sg_virt(&buf->sgl[offset / piece]) + offset % piece;
}

static u8 pattern(u32 offset)
{
	return 1 + offset % 251;
}

static int register_buffer(struct transfer *t, struct buffer *buf, int access)
{
	struct ib_mr *mr = ib_alloc_mr(t->loop.pd, IB_MR_TYPE_MEM_REG, PAGES - has(t, PARTIAL));
	unsigned int skip = has(t, PARTIAL) ? SKIP : 0;
	struct ib_reg_wr wr = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.mr = mr,
		.access = access,
	};
	int ret;

	if (IS_ERR(mr))
		return PTR_ERR(mr);
	buf->mr = mr;
	ret = ib_map_mr_sg(mr, buf->sgl, buf->nents, &skip, PAGE_SIZE);
	if (ret < 0)
		return ret;

	wr.key = mr->rkey;
	buf->rkey = mr->rkey;
	buf->sge = (struct ib_sge){ mr->iova, mr->length, mr->lkey };
	return ib_post_send(t->loop.active->qp, &wr.wr, NULL) ?:
	       kf_loop_poll(&t->loop, &t->wc, 20000);
}

/* One piece for the DMA keys, or else pages in reverse, so that no two are contiguous. */
static int open_buffer(struct transfer *t, struct buffer *buf, int access)
{
	int nents = has(t, DMA_KEYS) ? 1 : PAGES;
	size_t piece = PAGES * PAGE_SIZE / nents;
	struct ib_pd *pd = t->loop.pd;

	buf->memory = alloc_pages_exact(PAGES * PAGE_SIZE, GFP_KERNEL | __GFP_ZERO);
	if (!buf->memory)
		return -ENOMEM;
	sg_init_table(buf->sgl, nents);
	for (int i = 0; i < nents; i++)
		sg_set_buf(&buf->sgl[i], buf->memory + (nents - 1 - i) * piece, piece);
	buf->nents = ib_dma_map_sg(pd->device, buf->sgl, nents, DMA_BIDIRECTIONAL);
	if (!buf->nents)
		return -EIO;

	if (!has(t, DMA_KEYS))
		return register_buffer(t, buf, access);
	buf->rkey = pd->unsafe_global_rkey;
	buf->sge = (struct ib_sge){ sg_dma_address(buf->sgl), piece, pd->local_dma_lkey };
	return 0;
}

static void close_buffer(struct transfer *t, struct buffer *buf)
{
	if (buf->mr)
		ib_dereg_mr(buf->mr);
	if (buf->nents)
		ib_dma_unmap_sg(t->loop.pd->device, buf->sgl, buf->nents, DMA_BIDIRECTIONAL);
	if (buf->memory)
		free_pages_exact(buf->memory, PAGES * PAGE_SIZE);
}

static void fill_source(struct transfer *t)
{
	struct buffer *buf = &t->source;

	if (has(t, INLINE_DATA)) {
		buf->sge.addr = (uintptr_t)byte_at(t, buf, 0);
		buf->sge.length = INLINE_BYTES;
	}
	for (u32 i = 0; i < buf->sge.length; i++)
		*byte_at(t, buf, i) = pattern(i);
	for (int i = 0; i < buf->nents && !has(t, NO_DEVICE_SYNC); i++)
		ib_dma_sync_single_for_device(t->loop.pd->device, sg_dma_address(&buf->sgl[i]),
					      sg_dma_len(&buf->sgl[i]), DMA_BIDIRECTIONAL);
}

/* A SEND follows, whose arrival proves that the peer has placed the data: siw completes early. */
static int move(struct transfer *t)
{
	struct buffer *local = has(t, READ_OP) ? &t->sink : &t->source;
	struct buffer *remote = has(t, READ_OP) ? &t->source : &t->sink;
	struct ib_send_wr last = { .opcode = IB_WR_SEND, .send_flags = IB_SEND_FENCE };
	struct ib_recv_wr recv = { .sg_list = &t->sink.sge, .num_sge = 1 };
	struct ib_rdma_wr wr = {
		.wr = { .sg_list = &local->sge, .num_sge = 1, .opcode = IB_WR_SEND },
		.remote_addr = remote->sge.addr,
		.rkey = remote->rkey,
	};

	if (!has(t, SEND_OP)) {
		wr.wr.opcode = has(t, READ_OP) ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE;
		wr.wr.next = &last;
	}
	if (has(t, INLINE_DATA))
		wr.wr.send_flags = IB_SEND_INLINE;
	return ib_post_recv(t->loop.passive->qp, &recv, NULL) ?:
	       ib_post_send(t->loop.active->qp, &wr.wr, NULL) ?:
	       kf_loop_poll(&t->loop, &t->wc, has(t, IMPATIENT) ? 300 : 20000);
}

static void judge(struct transfer *t)
{
	u32 length = t->source.sge.length, bad = 0, source_bad = 0;
	struct buffer *sink = &t->sink;
	struct ib_wc wc;
	int first = -1;

	while (ib_poll_cq(t->loop.cq, 1, &wc) > 0)
		;	/* a fault may be waiting for one of these */
	for (int i = 0; i < sink->nents && !has(t, NO_CPU_SYNC); i++)
		ib_dma_sync_single_for_cpu(t->loop.pd->device, sg_dma_address(&sink->sgl[i]),
					   sg_dma_len(&sink->sgl[i]), DMA_BIDIRECTIONAL);
	for (u32 i = 0; i < length; i++) {
		if (*byte_at(t, sink, i) != pattern(i) && !bad++)
			first = i;
		source_bad += *byte_at(t, &t->source, i) != pattern(i);
	}
	snprintf(report, sizeof(report),
		 "status=%u opcode=%u vendor_err=%u length=%u bad=%u first_bad=%d source_bad=%u dma=%llu\n",
		 t->wc.status, t->wc.opcode, t->wc.vendor_err, length, bad, first, source_bad,
		 (u64)sg_dma_address(sink->sgl));
}

static int run(struct transfer *t, const char *ipv4)
{
	int sink_access = IB_ACCESS_LOCAL_WRITE | (has(t, LOCAL_SINK) ? 0 : IB_ACCESS_REMOTE_WRITE);
	int ret;

	ret = kf_loop_open(&t->loop, ipv4, has(t, DMA_KEYS) ? IB_PD_UNSAFE_GLOBAL_RKEY : 0) ?:
	      open_buffer(t, &t->source, IB_ACCESS_REMOTE_READ) ?:
	      open_buffer(t, &t->sink, sink_access);
	if (!ret) {
		fill_source(t);
		ret = move(t);
	}
	if (!ret)
		judge(t);

	kf_loop_disconnect(&t->loop);
	close_buffer(t, &t->sink);
	close_buffer(t, &t->source);
	kf_loop_close(&t->loop);
	return ret;
}

static int parse_and_run(char *words)
{
	const char *ipv4 = strsep(&words, " ");
	struct transfer t = {};

	while (words) {
		int flag = match_string(flag_names, ARRAY_SIZE(flag_names), strsep(&words, " "));

		if (flag < 0)
			return flag;
		t.flags |= BIT(flag);
	}
	return run(&t, ipv4);
}

static ssize_t exercise_write(struct file *file, const char __user *from, size_t size, loff_t *pos)
{
	char *words = memdup_user_nul(from, min_t(size_t, size, PAGE_SIZE));
	int ret;

	if (IS_ERR(words))
		return PTR_ERR(words);
	mutex_lock(&report_lock);
	report[0] = '\0';
	ret = parse_and_run(strim(words));
	mutex_unlock(&report_lock);
	kfree(words);
	return ret ?: size;
}

static ssize_t exercise_read(struct file *file, char __user *to, size_t size, loff_t *pos)
{
	ssize_t ret;

	mutex_lock(&report_lock);
	ret = simple_read_from_buffer(to, size, pos, report, strlen(report));
	mutex_unlock(&report_lock);
	return ret;
}

static const struct file_operations exercise_fops = {
	.owner = THIS_MODULE,
	.read = exercise_read,
	.write = exercise_write,
};

void kf_exercise_init(struct dentry *root)
{
	debugfs_create_file("exercise", 0600, root, NULL, &exercise_fops);
}
