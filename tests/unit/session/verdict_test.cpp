// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Verdicts on evidence that no script of the in-memory engine produces, and a server's policy.
#include <gtest/gtest.h>

#include <array>
#include <memory>

extern "C" {
#include "kmod/portable/core/server.h"
#include "kmod/portable/result/verdict.h"
}

namespace {

krp_failure failure_at(krp_role role, krp_reason reason, u16 status = 0) {
  krp_failure failure{.end = static_cast<u8>(role), .status = status};
  krp_failure_set_as(&failure, reason, "next", "cause");
  return failure;
}

// A client that has exchanged results, and is tearing down.
class Verdict : public testing::Test {
 protected:
  krp_failure verdict() const {
    krp_failure verdict{};
    krp_verdict(&ev_, &verdict);
    return verdict;
  }
  void we_saw(krp_reason reason, krp_stage stage = KRP_STAGE_TEST, u16 status = 0) {
    ev_.own[stage] = failure_at(KRP_ROLE_CLIENT, reason, status);
  }

  krp_evidence ev_{.role = KRP_ROLE_CLIENT,
                   .stage = KRP_STAGE_TEARDOWN,
                   .result_sent = true,
                   .result_received = true};
};

TEST_F(Verdict, APeerThatTimedOutIsNotBlamedForARefusal) {
  we_saw(KRP_REASON_REQUEST_FLUSHED);
  ev_.peer = failure_at(KRP_ROLE_SERVER, KRP_REASON_PEER_SILENT);
  EXPECT_EQ(verdict().reason, KRP_REASON_PEER_SILENT);
  ev_.peer = failure_at(KRP_ROLE_SERVER, KRP_REASON_QP_ERROR);
  EXPECT_EQ(verdict().reason, KRP_REASON_REQUEST_FLUSHED);
}

TEST_F(Verdict, ARemoteErrorIsALostPeerOnlyIfItThenLeftWithoutAResult) {
  we_saw(KRP_REASON_COMPLETION_ERROR, KRP_STAGE_TEST, KRP_WC_REMOTE_ACCESS);
  ev_.closed = true;
  EXPECT_EQ(verdict().reason, KRP_REASON_COMPLETION_ERROR);
  ev_.result_received = false;
  EXPECT_EQ(verdict().reason, KRP_REASON_CONN_LOST);
  ev_.closed = false;
  EXPECT_EQ(verdict().reason, KRP_REASON_COMPLETION_ERROR);
}

TEST_F(Verdict, WithBothResultsInItDoesNotMatterWhoDisconnectsFirst) {
  we_saw(KRP_REASON_CONN_LOST, KRP_STAGE_EXCHANGE);
  EXPECT_EQ(verdict().err, 0);
  ev_.result_received = false;
  EXPECT_EQ(verdict().err, -ECONNRESET);
}

TEST_F(Verdict, AFailedTeardownFailsAPassAndHidesNoOtherFailure) {
  we_saw(KRP_REASON_NO_FLUSH, KRP_STAGE_TEARDOWN);
  EXPECT_EQ(verdict().reason, KRP_REASON_NO_FLUSH);
  we_saw(KRP_REASON_NO_PROGRESS);
  EXPECT_EQ(verdict().reason, KRP_REASON_NO_PROGRESS);
}

TEST_F(Verdict, AWorkersFaultOutweighsAStopAndWhatItDidToTheOthers) {
  const std::array workers{failure_at(KRP_ROLE_CLIENT, KRP_REASON_WORKER_FAILED),
                           failure_at(KRP_ROLE_CLIENT, KRP_REASON_NO_PROGRESS)};
  we_saw(KRP_REASON_STOPPED);
  ev_.endless = true;
  EXPECT_EQ(verdict().err, 0);
  ev_.workers = workers.data();
  ev_.num_workers = workers.size();
  EXPECT_EQ(verdict().reason, KRP_REASON_NO_PROGRESS);
  EXPECT_STREQ(verdict().step, " (QP 3)");
}

TEST_F(Verdict, AStopGivesWayToAFaultThatThePeerSaw) {
  we_saw(KRP_REASON_STOPPED);
  ev_.peer = failure_at(KRP_ROLE_SERVER, KRP_REASON_BAD_DATA);
  EXPECT_EQ(verdict().reason, KRP_REASON_BAD_DATA);
  ev_.peer = failure_at(KRP_ROLE_SERVER, KRP_REASON_STOPPED);
  EXPECT_EQ(verdict().end, KRP_ROLE_CLIENT);
}

TEST_F(Verdict, AnUnloadExplainsALostConnectionOnlyIfThePeerSentNoResult) {
  we_saw(KRP_REASON_CONN_LOST);
  ev_.stop = -ESHUTDOWN;
  ev_.peer = failure_at(KRP_ROLE_SERVER, KRP_REASON_BAD_DATA);
  EXPECT_EQ(verdict().reason, KRP_REASON_BAD_DATA);
  ev_.peer = {};
  ev_.result_received = false;
  EXPECT_EQ(verdict().reason, KRP_REASON_UNLOADING);
}

TEST_F(Verdict, WhatEndedThePeersRunIsALostPeerHereAndKeepsItsReason) {
  ev_.peer = failure_at(KRP_ROLE_SERVER, KRP_REASON_UNLOADING);
  EXPECT_EQ(verdict().err, -ECONNRESET);
  EXPECT_EQ(verdict().reason, KRP_REASON_UNLOADING);
  ev_.stop = -ESHUTDOWN;
  EXPECT_EQ(verdict().err, -ESHUTDOWN);
}

TEST_F(Verdict, AVerbThatFailsOnAWithdrawnRequestIsNoFaultOfTheDriver) {
  we_saw(KRP_REASON_DRIVER);
  EXPECT_EQ(verdict().reason, KRP_REASON_DRIVER);
  ev_.client_withdrew = true;
  EXPECT_EQ(verdict().reason, KRP_REASON_CONN_LOST);
}

TEST(ListenerVerdict, AnExpiredWaitIsAPassOnlyForAPersistentServerThatHadClients) {
  const auto reason = [](u32 flags, u64 clients, int why) {
    const auto result = std::make_unique<krp_result>();
    result->spec.flags = flags;
    result->local.counter[KRP_CNT_CLIENTS] = clients;
    krp_verdict_listener(result.get(), why);
    return result->failure.reason;
  };
  EXPECT_EQ(reason(KRP_F_PERSIST, 1, -ETIMEDOUT), KRP_REASON_NONE);
  EXPECT_EQ(reason(KRP_F_PERSIST, 0, -ETIMEDOUT), KRP_REASON_NO_CLIENT);
  EXPECT_EQ(reason(KRP_F_PERSIST, 0, -ECANCELED), KRP_REASON_NONE);
  EXPECT_EQ(reason(KRP_F_PERSIST, 1, -ENODEV), KRP_REASON_DEVICE_REMOVED);
  EXPECT_EQ(reason(0, 0, -ECANCELED), KRP_REASON_STOPPED);
}

TEST(Admission, GoesByTheAddressTheTokenAndTheClientsThere) {
  krp_spec spec = krp_spec_defaults;
  const auto answer = [&](const krp_admission& req) { return krp_server_admit(&spec, &req); };
  const krp_hello control{KRP_HELLO_CONTROL, KRP_WIRE_VERSION, 7};
  const krp_hello data{KRP_HELLO_DATA, KRP_WIRE_VERSION, 7};
  EXPECT_EQ(answer({}), KRP_HELLO_ACCEPT);
  EXPECT_EQ(answer({.hello = {KRP_HELLO_BAD_VERSION}}), KRP_HELLO_BAD_VERSION);
  EXPECT_EQ(answer({.hello = control, .clients = 1}), KRP_HELLO_BUSY);
  EXPECT_EQ(answer({.hello = control, .secret = 7}), KRP_HELLO_ACCEPT);
  EXPECT_EQ(answer({.hello = control, .secret = 8}), KRP_HELLO_DENIED);
  EXPECT_EQ(answer({.hello = data, .clients = 1, .expected = true}), KRP_HELLO_ACCEPT);
  EXPECT_EQ(answer({.hello = data}), KRP_HELLO_DENIED);

  spec.flags = KRP_F_PERSIST;
  EXPECT_EQ(answer({.hello = control, .clients = 255}), KRP_HELLO_ACCEPT);
  EXPECT_EQ(answer({.hello = control, .clients = 256}), KRP_HELLO_BUSY);

  krp_addr inside{};
  krp_addr_parse(&inside, "192.0.2.9");
  krp_net_parse(&spec.allowed[spec.num_allowed++], "192.0.2.0/24");
  EXPECT_EQ(answer({.peer = inside, .hello = control}), KRP_HELLO_ACCEPT);
  EXPECT_EQ(answer({.hello = data, .expected = true}), KRP_HELLO_DENIED);
}

}  // namespace
