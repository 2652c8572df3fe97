// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What NVMe over Fabrics and NFS ask of a device: their verb sequences, pools and depths.
#include "check/cases/list.hpp"

namespace krping::check {
namespace {

// Both servers move data with rdma_rw, which the rw memory mode runs as it is.
std::string through_rw(const char* op, const char* size, int depth) {
  return fmt::format("bw,op={},mem_mode=rw,size={},txdepth={},count={},validate", op, size, depth,
                     depth);
}

void add_nvme(List& list) {
  const std::string kernel = list.needs_kernel();
  // A queue of 128 commands has a region, and three send requests, for each.
  const auto pages = list.most(KRP_LIMIT_PAGES, 257);
  list.probe("storage/nvme/pools",
             fmt::format("make:what=mrs:n=128:pages={}/make:what=qp:n={}/make:what=cq:n={}", pages,
                         list.most(KRP_LIMIT_WRS, 385), list.most(KRP_LIMIT_CQES, 513)),
             kernel);
  list.probe("storage/nvme/commands",
             "dma:b:len=8K/dma:y:len=8K/reg:a:len=64K:at=512:hole=4K/loop:n=3"
             "/inv:a+reg:a:quiet+send:b:y:len=64/send:b:y:len=4160:sges=2:room=8K"
             "/reg:x:len=64K:at=1024:hole=4K:back:rights=lw/write:a:x:quiet+send:b:y:len=16:inv=x"
             "/reg:x:rights=lr/read:a:x/send:b:y:len=16/inv:x/end/send:b:y:len=64:n=128",
             kernel);
  list.run("storage/nvme/target", through_rw("read", "16K", 32), kernel);
  list.probe("storage/nvme/shared-receive-queue",
             "setup:srq/reg:a:len=16K/reg:x:len=16K/loop:n=3/send:a:x:len=64:n=128/send:a:x/end",
             unless(list.device.limits[KRP_LIMIT_SRQ_WRS] != 0,
                    "the device advertises no shared receive queues"));
  list.probe("storage/nvme/integrity-pool",
             fmt::format("make:what=integrity:n=128:pages={}", std::min<std::uint64_t>(pages, 128)),
             list.needs(KRP_CAN_INTEGRITY, "integrity regions"));
}

void add_nfs(List& list) {
  const std::string kernel = list.needs_kernel();
  // 128 credits, each with up to seven requests for its chunks. A client needs three send SGEs.
  list.probe("storage/nfs/pools",
             fmt::format("make:what=mrs:n=128:pages={}/make:what=qp:n={}",
                         list.most(KRP_LIMIT_PAGES, 259), list.most(KRP_LIMIT_WRS, 930)),
             kernel);
  list.probe("storage/nfs/calls",
             "dma:c:len=4K/dma:y:len=4K/reg:x:len=33000:at=148:hole=4K/loop:n=3"
             "/reg:a:len=33000:at=2000:hole=4K:quiet+reg:b:len=200:at=4000:quiet+send:c:y:len=300:"
             "sges=3:room=4K/read:a:x/write:a:x:quiet+write:b:x:quiet+send:c:y:len=120:inv=x"
             "/inv:a:quiet+inv:b/reg:x/end",
             kernel);
  list.run("storage/nfs/server", through_rw("write", "1M", 2), kernel);
}

}  // namespace

void add_storage(List& list) {
  add_nvme(list);
  add_nfs(list);
}

}  // namespace krping::check
