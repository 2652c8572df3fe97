// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run/verdict.hpp"

#include <array>

namespace krping {
namespace {

ExitCode exit_code(int err, bool ran) {
  switch (-err) {
    case EBADMSG:
    case EIO:
      return ExitCode::fault;
    case EINVAL:
      return ran ? ExitCode::fault : ExitCode::usage;
    // These say nothing against the device, however far the run got.
    case EOPNOTSUPP:
    case ENOMEM:
    case ENOSPC:
    case EFAULT:
    case EADDRNOTAVAIL:
    case EPERM:
    case ECANCELED:
    case ESHUTDOWN:
      return ExitCode::cannot_run;
    default:
      return ran ? ExitCode::fault : ExitCode::cannot_run;
  }
}

std::string failure_text(const krp_failure& failure) {
  std::array<char, KRP_MESSAGE_MAX> buffer{};
  krp_text text = krp_text_on(buffer.data(), buffer.size());
  krp_failure_format(&text, &failure);
  return buffer.data();
}

}  // namespace

double per_second(const krp_result& result, krp_counter counter) {
  const u64 ns = result.local.counter[KRP_CNT_ELAPSED_NS];
  return ns == 0
             ? 0
             : static_cast<double>(result.local.counter[counter]) * 1e9 / static_cast<double>(ns);
}

const char* latency_meaning(const krp_spec& spec) {
  if (spec.test == KRP_TEST_LAT)
    return spec.op == KRP_OP_READ ? "a whole READ" : "half a round trip";
  return spec.test == KRP_TEST_REG ? "a registration" : "a whole ping";
}

Error error_of(const krp_failure& failure) {
  return {exit_code(failure.err, false), errno_name(failure.err), failure_text(failure),
          failure.next};
}

std::optional<Error> error_of(const Run& run) {
  const krp_result& result = run.result;
  const krp_failure& failure = result.failure;
  if (is_over(result) && failure.err != 0)
    return Error(exit_code(failure.err, has_run(result)), errno_name(failure.err),
                 failure_text(failure), failure.next);
  if (result.state == KRP_STATE_STUCK)
    return Error(ExitCode::fault, "stuck", "the driver has not let go of the run's connection",
                 "report it to the driver's maintainers; the run keeps its memory until it does");
  return std::nullopt;
}

}  // namespace krping
