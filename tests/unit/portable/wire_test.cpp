// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The wire format, and the failures that it carries.
#include <cstring>
#include <memory>

#include "strings.hpp"

extern "C" {
#include "kmod/portable/result/wire.h"
}

namespace {

using namespace strings;
using testing::EndsWith;
using testing::HasSubstr;

template <typename Message>
std::string hex(const Message& message, size_t from = 0, size_t to = sizeof(Message)) {
  return text_of([&](krp_text* text) {
    for (size_t i = from; i < to; i++)
      krp_text_add(text, "%s%02x", i > from && (i - from) % 8 == 0 ? " " : "",
                   reinterpret_cast<const u8*>(&message)[i]);
  });
}

std::unique_ptr<krp_result> result_of(const std::string& options) {
  auto result = std::make_unique<krp_result>();
  result->spec = spec_of(options);
  result->local.host = {"kernel", "6.12", "rxe0", "rxe", "1.2", "RoCE", "::1", "off", 2, 1024};
  return result;
}

krp_wire_request a_request() {
  krp_wire_request request{};
  krp_request_encode(
      &request,
      result_of(client + "bw,op=read,mem_mode=fmr,peer_mem_mode=rw,size=64K,count=258,"
                         "duration=2,txdepth=16,warmup=3,qps=2,validate,poll,verbose")
          .get(),
      0x1122334455667788);
  return request;
}

krp_failure a_failure() {
  krp_failure failure{};
  krp_failure_set(&failure, -EIO, "try this", "the key is %s", "stale");
  failure.end = KRP_ROLE_SERVER;
  std::strcpy(failure.step, "reading");
  failure.status = 10;
  failure.vendor_err = 0x88;
  failure.event = 4;
  failure.request = {
      0xfaca80000,          0x2000, 7360, 0x101, 0x202, KRP_WR_READ, KRP_RIGHT_LOCAL_WRITE,
      KRP_RIGHT_REMOTE_READ};
  return failure;
}

std::string message(const krp_failure& failure) {
  return text_of([&](krp_text* text) { krp_failure_format(text, &failure); });
}

krp_wire_result sent(const krp_failure& failure, bool pointers = false) {
  const auto result = result_of("server");
  result->failure = failure;
  result->local.counter[KRP_CNT_BYTES] = 0x10203;
  krp_wire_result out{};
  krp_result_encode(&out, result.get(), pointers);
  return out;
}

krp_failure received(const krp_wire_result& in) {
  krp_failure failure{};
  std::array<u64, KRP_NUM_COUNTERS> counters{};
  krp_result_decode(&in, &failure, counters.data());
  EXPECT_EQ(counters[KRP_CNT_BYTES], 0x10203U);
  return failure;
}

// A body may grow at its end, but never shrink, and no field may move.
TEST(Wire, StructuresKeepTheirLayout) {
  EXPECT_EQ(sizeof(krp_wire_hello), 16U);
  EXPECT_EQ(sizeof(krp_wire_header), 16U);
  EXPECT_EQ(offsetof(krp_wire_header, seen), 4U);
  EXPECT_EQ(sizeof(krp_wire_host), 320U);
  EXPECT_EQ(offsetof(krp_wire_host, device), 72U);
  EXPECT_EQ(offsetof(krp_wire_host, gid), 248U);
  EXPECT_EQ(sizeof(krp_wire_request), 376U);
  EXPECT_EQ(sizeof(krp_wire_reply), 336U);
  EXPECT_EQ(sizeof(krp_wire_seg), 16U);
  EXPECT_EQ(offsetof(krp_wire_seg, rkey), 8U);
  EXPECT_EQ(sizeof(krp_wire_keys), 16U);
  EXPECT_EQ(offsetof(krp_wire_keys, shift), 14U);
  EXPECT_EQ(sizeof(krp_wire_result), 1056U);
  EXPECT_EQ(offsetof(krp_wire_result, cause), 480U);
}

TEST(Wire, MessagesKeepTheirBytes) {
  EXPECT_EQ(hex(krp_hello_encode(KRP_HELLO_DATA, 0x0102)), "6b72706e01020000 0000000000000102");
  EXPECT_EQ(hex(a_request(), 0, 64),
            "0102030600000005 0000000000010000 0000000000000102 00000000000007d0 "
            "1122334455667788 0000271000000010 0000000300000002 6b65726e656c0000");
  EXPECT_EQ(hex(a_request(), 368, 376), "0000000200000400");

  krp_wire_reply reply{};
  krp_reply_encode(&reply, result_of("server,mem_mode=mr,read_inv,persist").get(), 7);
  EXPECT_EQ(hex(reply, 0, 24), "0000000000000007 0000002005000000 6b65726e656c0000");

  const krp_status status{1, 2, 3, 12, true};
  krp_wire_status out{};
  krp_status_encode(&out, &status);
  EXPECT_EQ(hex(out), "0000000000000001 0000000000000002 0000000000000003 0c01000000000000");

  EXPECT_EQ(hex(sent(a_failure()), 0, 64),
            "000000050300000a 0000008804110000 0000000faca80000 0000000000002000 "
            "00001cc000000101 0000020205010400 0000000000000000 0000000000010203");
}

TEST(Hello, AnythingWithoutTheMagicIsRping) {
  const std::array<u8, 56> padding{};
  const krp_wire_hello hello = krp_hello_encode(KRP_HELLO_CONTROL, 5);
  EXPECT_EQ(krp_hello_decode(nullptr, 56).kind, KRP_HELLO_NONE);
  EXPECT_EQ(krp_hello_decode(padding.data(), padding.size()).kind, KRP_HELLO_NONE);
  EXPECT_EQ(krp_hello_decode(&hello, sizeof(hello) - 1).kind, KRP_HELLO_NONE);
  EXPECT_EQ(krp_hello_decode(&hello, sizeof(hello)).kind, KRP_HELLO_CONTROL);
  EXPECT_EQ(krp_hello_decode(&hello, sizeof(hello)).token, 5U);
}

TEST(Hello, StrangersAndOtherVersionsAreTurnedAway) {
  const krp_spec server = spec_of("server,allow=192.0.2.0/24");
  const auto answer = [&](u8 version, u8 kind, const char* from) {
    krp_wire_hello in = krp_hello_encode(KRP_HELLO_CONTROL, 0);
    in.version = version;
    in.kind = kind;
    const krp_hello hello = krp_hello_decode(&in, sizeof(in));
    krp_addr peer{};
    krp_addr_parse(&peer, from);
    const krp_admission request{peer, hello};
    return krp_server_admit(&server, &request);
  };
  EXPECT_EQ(answer(1, KRP_HELLO_CONTROL, "192.0.2.2"), KRP_HELLO_ACCEPT);
  EXPECT_EQ(answer(1, KRP_HELLO_CONTROL, "198.51.100.2"), KRP_HELLO_DENIED);
  EXPECT_EQ(answer(2, KRP_HELLO_CONTROL, "192.0.2.2"), KRP_HELLO_BAD_VERSION);
  for (const u8 kind : {0, 3, 255}) EXPECT_EQ(answer(1, kind, "192.0.2.2"), KRP_HELLO_BAD_VERSION);
}

TEST(Request, ArrivesAsSentButForWhatIsLocal) {
  const krp_wire_request request = a_request();
  Parsed asked("server");
  krp_side peer{};
  u64 seed = 0;
  ASSERT_EQ(krp_request_decode(&request, &asked.spec, &peer, &seed), nullptr);
  EXPECT_EQ(asked.formatted(),
            ",bw,op=read,mem_mode=fmr,peer_mem_mode=rw,size=64K,count=258,duration=2,warmup=3,"
            "txdepth=16,qps=2,poll,validate,timeout=10");
  EXPECT_EQ(seed, 0x1122334455667788U);
  EXPECT_EQ(peer.mode, KRP_MODE_FMR);
  EXPECT_EQ(hex(peer.host), hex(result_of("server")->local.host));
}

TEST(Request, EachFieldIsChecked) {
  using Spoil = void (*)(krp_wire_request&);
  int index = 0;
  for (const Spoil spoil : std::initializer_list<Spoil>{
           [](krp_wire_request& r) { r.test = KRP_NUM_TESTS; },
           [](krp_wire_request& r) { r.op = KRP_NUM_OPS; },
           [](krp_wire_request& r) { r.mode = KRP_MODE_NONE; },
           [](krp_wire_request& r) { r.mode = KRP_NUM_MODES; },
           [](krp_wire_request& r) { r.peer_mode = KRP_NUM_MODES; },
           [](krp_wire_request& r) { r.flags = htobe32(KRP_F_PERSIST); },
           [](krp_wire_request& r) { r.size = 0; },
           [](krp_wire_request& r) { r.size = htobe64(KRP_SIZE_MAX + 1); },
           [](krp_wire_request& r) { r.qps = 0; },
           [](krp_wire_request& r) { r.qps = htobe32(KRP_QPS_MAX + 1); },
           [](krp_wire_request& r) { r.warmup = htobe32(KRP_WARMUP_MAX + 1); },
           [](krp_wire_request& r) { r.tx_depth = 0; },
           [](krp_wire_request& r) { r.tx_depth = htobe32(KRP_DEPTH_MAX + 1); },
           [](krp_wire_request& r) { r.count = htobe64(KRP_COUNT_MAX + 1); },
           [](krp_wire_request& r) { r.duration_ms = htobe64(KRP_TIME_MAX_MS + 1); },
           [](krp_wire_request& r) { r.timeout_ms = htobe32(KRP_TIMEOUT_MIN_MS - 1); },
       }) {
    krp_wire_request request = a_request();
    krp_spec asked{};
    krp_side peer{};
    u64 seed = 0;
    spoil(request);
    EXPECT_NE(krp_request_decode(&request, &asked, &peer, &seed), nullptr) << index;
    index++;
  }
}

TEST(Reply, APeersTextIsCleanedAndEnded) {
  krp_wire_reply reply{};
  krp_reply_encode(&reply, result_of("server,mem_mode=mr,poll").get(), 7);
  std::memset(&reply.host, '\x1b', sizeof(reply.host));
  krp_side peer{};
  u32 flags = 0;
  u64 token = 0;
  ASSERT_EQ(krp_reply_decode(&reply, &flags, &peer, &token), nullptr);
  EXPECT_EQ(token, 7U);
  EXPECT_EQ(flags, u32{KRP_REQ_POLL});
  EXPECT_STREQ(peer.host.engine, "???????");
  reply.mode = KRP_NUM_MODES;
  EXPECT_THAT(krp_reply_decode(&reply, &flags, &peer, &token), HasSubstr("memory mode"));
}

TEST(Status, TotalsNeverFallAndTheLastIsFinal) {
  krp_status known{};
  const auto accepted = [&](krp_status next) {
    krp_wire_status in{};
    krp_status_encode(&in, &next);
    return krp_status_decode(&in, &known) == nullptr;
  };
  EXPECT_TRUE(accepted({5, 5, 5}));
  EXPECT_FALSE(accepted({4, 9, 9}));
  EXPECT_FALSE(accepted({9, 4, 9}));
  EXPECT_FALSE(accepted({9, 9, 4}));
  EXPECT_TRUE(accepted({6, 5, 5, 0, true}));
  EXPECT_FALSE(accepted({7, 5, 5, 0, true}));
  EXPECT_FALSE(accepted({6, 5, 5, 0, false}));
  EXPECT_TRUE(accepted({6, 8, 5, 0, true}));
  EXPECT_EQ(known.taken, 8U);
}

TEST(Result, AFailureReadsTheSameAtTheOtherEnd) {
  krp_failure failure = received(sent(a_failure()));
  failure.end = KRP_ROLE_SERVER;
  EXPECT_EQ(failure.err, -EIO);
  EXPECT_EQ(message(failure), message(a_failure()));
  EXPECT_STREQ(failure.next, "try this");
  EXPECT_EQ(failure.reason, a_failure().reason);
  EXPECT_EQ(received(sent({})).err, 0);
}

TEST(Result, TellsNoKernelPointerAndNoDmaKey) {
  krp_failure failure = a_failure();
  failure.request.addr = 0xffff888012345000;
  failure.request.access |= KRP_RIGHT_DMA_KEY;
  const krp_wr_info told = received(sent(failure, true)).request;
  EXPECT_EQ(told.addr, 0U);
  EXPECT_EQ(told.lkey, 0U);
  EXPECT_THAT(message(received(sent(failure, true))),
              testing::HasSubstr(" bytes at (withheld) lkey (withheld) ["));
}

TEST(Result, NonsenseIsStillAFailure) {
  krp_wire_result in = sent(a_failure());
  in.error = htobe32(4000);
  in.certainty = 0;
  in.wr.opcode = 200;
  std::memset(in.cause, '\n', sizeof(in.cause));
  const krp_failure failure = received(in);
  EXPECT_EQ(failure.err, -EIO);
  EXPECT_EQ(failure.certainty, KRP_CERTAIN_LOST);
  EXPECT_EQ(failure.request.opcode, KRP_WR_NONE);
  EXPECT_EQ(failure.cause, std::string(sizeof(in.cause) - 1, '?'));
}

TEST(Failure, NamesTheEndTheRequestTheStatusAndTheCause) {
  EXPECT_EQ(
      message(a_failure()),
      "server, while reading: RDMA_READ of 7360 bytes at 0xfaca80000 lkey 0x101 [local read, "
      "local write] from 0x2000 rkey 0x202 [local read, remote read] ended with remote access "
      "error (status 10, vendor error 0x88): the key is stale; a device raised an access error");
}

TEST(Failure, TheFirstStands) {
  krp_failure failure{};
  krp_failure_set(&failure, -ETIMEDOUT, "wait", "first");
  EXPECT_EQ(krp_failure_set(&failure, -EIO, "other", "second"), -ETIMEDOUT);
  EXPECT_EQ(message(failure), "first");
}

TEST(Failure, TheLongestMessageFitsItsLimit) {
  krp_failure failure = a_failure();
  std::memset(failure.step, 's', sizeof(failure.step) - 1);
  std::memset(failure.cause, 'c', sizeof(failure.cause) - 1);
  failure.vendor_err = ~0U;
  failure.event = 1;
  failure.request = {~0ULL, ~0ULL, ~0U, ~0U, ~0U, KRP_WR_READ_INV, 0x7f, 0x7f};
  for (failure.status = 1; failure.status < 30; failure.status++) {
    EXPECT_THAT(message(failure), EndsWith("overrun"));
    EXPECT_LT(message(failure).size(), size_t{KRP_MESSAGE_MAX});
    EXPECT_STRNE(krp_wc_info(failure.status)->next, "");
  }
}

TEST(Failure, EveryDocumentedErrnoCrossesTheWire) {
  for (const int err : {EINVAL, ENODEV, EOPNOTSUPP, EPERM, EADDRINUSE, ECONNREFUSED, ETIMEDOUT,
                        ECONNRESET, EBADMSG, EIO, ECANCELED, ESHUTDOWN, ENOMEM, EBUSY, EPROTO}) {
    EXPECT_EQ(krp_errno_from_wire(krp_errno_to_wire(-err)), -err);
    EXPECT_STREQ(krp_errno_name(-err), strerrorname_np(err));
  }
  EXPECT_EQ(krp_errno_from_wire(krp_errno_to_wire(-EDOM)), -EIO);
}

TEST(Failure, AListenerWithoutASocketSaysThatMemoryIsShort) {
  const krp_spec spec{};
  krp_failure failure{};
  EXPECT_EQ(krp_server_cannot_listen(&spec, &spec.addr, -ENFILE, &failure), -ENOMEM);
  EXPECT_THAT(failure.cause, testing::HasSubstr("(ENFILE)"));
}

TEST(Failure, AnErrnoThatDriversReturnHasItsName) {
  for (const int err : {ENXIO, E2BIG, EEXIST, EOVERFLOW, EMSGSIZE, EREMOTEIO}) {
    EXPECT_STREQ(krp_errno_name(-err), strerrorname_np(err));
    EXPECT_EQ(krp_errno_from_wire(krp_errno_to_wire(-err)), -err);
  }
}

}  // namespace
