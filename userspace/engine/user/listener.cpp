// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A server's port.
#include "engine/user/endpoint.hpp"

#include <sys/timerfd.h>

namespace krping::user {

Listener::Listener(Loop& loop, const krp_spec& spec, std::uint64_t secret, Callbacks callbacks)
    : loop_(loop), spec_(spec), secret_(secret), callbacks_(std::move(callbacks)) {
  const bool is_wildcard = spec.addr.family != AF_INET && krp_addr_is_any(&spec.addr);
  if (!krp_spec_is_direct(&spec)) {
    listen(is_wildcard ? krp_addr{.family = AF_INET} : spec.addr);
    // One id for both would give iWARP mapped addresses, for which it finds no device.
    if (is_wildcard) listen({.family = AF_INET6}, true);
  }
  if (spec.wait_ms == KRP_UNSET) return;
  timer_ = Fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!timer_) throw call_failed("make a timer");
  timer_watch_ = loop_.watch(timer_.get(), [this] {
    std::uint64_t expired = 0;
    if (read(timer_.get(), &expired, sizeof(expired)) > 0) callbacks_.on_end(-ETIMEDOUT);
  });
  restart_timer();
}

int Listener::try_listen(const krp_addr& addr) {
  sockaddr_storage local = socket_address(addr, spec_.port);
  CmId id = loop_.make_id(*this);
  int on = 1;
  set_tos(id.get(), spec_);
  if (rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on, sizeof(on)) != 0 ||
      rdma_bind_addr(id.get(), as_sockaddr(local)) != 0 ||
      rdma_listen(id.get(), KRP_CLIENTS_MAX) != 0) {
    const int code = errno;
    // A port that a wildcard holds or wants gives the same errno as a foreign address.
    sockaddr_storage any_port = socket_address(addr, 0);
    const bool taken =
        code == EADDRNOTAVAIL && rdma_bind_addr(id.get(), as_sockaddr(any_port)) == 0;
    return taken ? EADDRINUSE : code;
  }
  ids_.push_back(std::move(id));
  return 0;
}

// An `optional` address is one of an IP version that this host may lack.
void Listener::listen(const krp_addr& addr, bool optional) {
  int code = try_listen(addr);
  for (int i = 1; code == EADDRINUSE && spec_.port == 0 && i < KRP_PORT_TRIES; i++)
    code = try_listen(addr);
  if (code == 0 || (optional && code == EAFNOSUPPORT)) return;
  krp_failure failure{};
  krp_server_cannot_listen(&spec_, &addr, -code, &failure);
  throw as_error(failure);
}

// wait= counts only while the server has nothing to do.
void Listener::restart_timer() {
  const itimerspec when{.it_value = to_timespec(clients_ == 0 ? spec_.wait_ms * 1'000'000 : 0)};
  if (timer_watch_) timerfd_settime(timer_.get(), 0, &when, nullptr);
}

std::uint16_t Listener::port() const { return be16toh(rdma_get_src_port(ids_.front().get())); }

const rdma_cm_id* Listener::bound_id() const {
  return !ids_.empty() && ids_.front()->verbs ? ids_.front().get() : nullptr;
}

void Listener::close() {
  closed_ = true;
  timer_watch_.reset();
  ids_.clear();
}

void Listener::release() {
  clients_--;
  restart_timer();
}

void Listener::expect(Endpoint& ep) {
  const auto held = loop_.lock();
  if (!ep.direct) expected_[ep.token] = &ep;
}

void Listener::connected(Endpoint& ep) {
  const auto held = loop_.lock();
  expected_.erase(ep.token);
  // Frees the port at once, for a script's next server. A loopback run listens until its client has
  // ended, because iw_cm never answers a request that arrives as the listener closes.
  if ((spec_.flags & (KRP_F_PERSIST | KRP_F_OWN_CLIENT)) == 0 && ep.worker == 0) close();
}

krp_hello_kind Listener::admit(CmEvent& request) {
  const krp_hello& hello = request.hello;
  const krp_admission facts{peer_of(*request.request), hello, secret_, clients_,
                            expected_.contains(hello.token)};
  krp_hello_kind answer = krp_server_admit(&spec_, &facts);
  if (answer != KRP_HELLO_ACCEPT) return answer;
  if (hello.kind == KRP_HELLO_DATA) {
    expected_.extract(hello.token).mapped()->hand_over(request);
    return answer;
  }
  answer = callbacks_.on_client(request);
  if (answer == KRP_HELLO_ACCEPT) clients_++;
  restart_timer();
  return answer;
}

krp_hello_kind Listener::admit(const krp_addr& peer, const std::function<void()>& serve) {
  const krp_admission facts{.peer = peer, .hello = {KRP_HELLO_CONTROL}, .clients = clients_};
  const krp_hello_kind answer = closed_ ? KRP_HELLO_BUSY : krp_server_admit(&spec_, &facts);
  if (answer != KRP_HELLO_ACCEPT) return answer;
  serve();
  clients_++;
  restart_timer();
  return answer;
}

void Listener::on_cm_event(CmEvent& event) {
  if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    close();
    callbacks_.on_end(-ENODEV);
  }
  if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
  krp_hello_kind answer = KRP_HELLO_BUSY;
  try {
    answer = admit(event);
  } catch (const std::exception&) {
    // It is out of memory, threads or descriptors. The clients that it has carry on.
  }
  const krp_wire_hello hello = krp_hello_encode(answer, 0);
  if (event.request) rdma_reject(event.request.get(), &hello, sizeof(hello));
}

}  // namespace krping::user
