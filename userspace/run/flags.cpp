// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "run/flags.hpp"

#include <fmt/format.h>

#include <array>

namespace krping {
namespace {

constexpr unsigned kAll = kClients | kServe;

// clang-format off
constexpr auto kFlags = std::to_array<OptionFlag>({
    {"port", "port", "N", kAll, "The server's port (default 7174)"},
    {"count", "count", "N", kClients, "End after N messages; 0 goes on until Ctrl-C"},
    {"duration", "duration", "S", kClients, "End after S seconds"},
    {"warmup", "warmup", "N", kClients, "Messages that do not count (default: some, unless --count)"},
    {"op", "op", "OP", kBw | kLat, "write (the default), read or send"},
    {"tx-depth", "txdepth", "N", kBw | kLat | kReg, "Requests in flight (default 64)"},
    {"qps", "qps", "N", kClients, "Queue pairs, each with a thread and a --count of its own"},
    {"cpu", "cpu", "N", kAll, "Run on this CPU, and further queue pairs on the next ones"},
    {"numa-node", "numa_node", "N", kAll, "Run on this NUMA node, with its memory"},
    {"duplex", "duplex", "", kBw, "Both directions at once, summed"},
    {"validate", "validate", "", kClients, "Check every byte that arrives"},
    {"inline", "inline", "", kBw | kLat, "Put the data into the request itself"},
    {"poll", "poll", "", kAll, "Spin on completions instead of sleeping, as lat does by default"},
    {"peer-mem-mode", "peer_mem_mode", "M", kClients, "The server's mode, unless it has its own"},
    {"reg-per-io", "reg_per_io", "", kBw | kLat, "Register for each transfer, as storage does"},
    {"server-inv", "server_inv", "", kPing | kServe, "The server's SEND invalidates the keys"},
    {"read-inv", "read_inv", "", kPing | kBw | kLat | kServe, "A READ invalidates its sink (iWARP)"},
    {"local-dma-lkey", "local_dma_lkey", "", kAll, "Local data goes under the PD's DMA key"},
    {"place", "place", "WHERE", kAll, "Data at DMA addresses below (low) or above (high) 4 GiB"},
    {"memory", "memory", "KIND", kAll,
     "With --engine user: heap, thp, hugetlb, shm-huge, file:PATH, dmabuf or cuda[:N]"},
    {"map-at", "map_at", "ADDRESS", kAll, "With --engine user: map the buffers from here up"},
    {"tos", "tos", "N", kAll, "The IP type of service"},
    {"allow", "allow", "CIDR", kServe, "Take clients from this network only; may repeat", true},
    {"allow-probe", "allow_probe", "", kServe, "Be the target of krpingctl check --peer"},
    {"max-clients", "max_clients", "N", kServe, "Clients at once (default 256)"},
    {"max-mem", "max_mem", "SIZE", kServe, "Memory that all clients together can ask for"},
    {"wait", "wait", "S", kClients, "Keep trying a server that is not up yet (default 2)"},
    {"wait", "wait", "S", kServe, "Give up if no client comes within S seconds"},
    {"timeout", "timeout", "S", kAll, "Fail after S seconds without progress (default 10)"},
    {"verbose", "verbose", "", kPing | kServe, "Log each ping"},
    {"debug", "debug", "", kAll, "Log each step"},
});
// clang-format on

bool takes_number(const OptionFlag& flag) {
  const std::string_view kind = flag.value;
  return kind == "N" || kind == "SIZE" || kind == "ADDRESS";
}

// Empty if `option` has no flag.
std::string flag_of(std::string_view option, bool takes_value) {
  if (takes_value && option == "size") return "--size";
  if (takes_value && option == "mem_mode") return "--mem-mode";
  if (takes_value && option == "src_addr") return "--source";
  // Bare words are English too, as "inline" is, or modes, as local_dma_lkey is.
  if (!takes_value && (option.find('_') == std::string_view::npos || option == "local_dma_lkey"))
    return "";
  for (const OptionFlag& flag : kFlags)
    if (option == flag.option && takes_value == (*flag.value != '\0'))
      return fmt::format("--{}", flag.name);
  return "";
}

std::string word_in_flags(const std::string& word, bool for_server) {
  const std::size_t end =
      std::min(word.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"), word.size());
  const bool takes_value = word[end] == '=';
  const std::string option = word.substr(0, end);
  std::string rest = word.substr(takes_value ? end + 1 : end);
  const bool has_value = takes_value && rest.find_first_not_of(",;:)?") != std::string::npos;

  std::string flag = flag_of(option, takes_value);
  if (takes_value && option == "addr") {
    if (!for_server && has_value) return rest;
    flag = for_server ? "--bind" : "HOST";
  }
  return flag.empty() ? word : flag + (has_value ? " " : "") + rest;
}

std::string text_in_flags(std::string text, bool for_server) {
  for (const auto& [option, flag] :
       {std::pair<std::string, std::string>{"with persist", "without --once"},
        {"so persist needs", "so without --once it needs"}})
    if (const std::size_t at = text.find(option); at != std::string::npos)
      text.replace(at, option.size(), flag);
  std::vector<std::string> words = split(text, ' ');
  for (std::string& word : words) word = word_in_flags(word, for_server);
  return join(words, " ");
}

}  // namespace

std::span<const OptionFlag> option_flags() { return kFlags; }

std::vector<Flag> flags_for(unsigned taker) {
  std::vector<Flag> flags;
  for (const OptionFlag& flag : kFlags)
    if ((flag.takers & taker) != 0)
      flags.push_back({flag.name, flag.value, flag.help, flag.is_list});
  return flags;
}

void OptionString::add(std::string_view word) { text_ += fmt::format(",{}", word); }

void OptionString::add(std::string_view option, std::string_view value) {
  if (value.find(',') != std::string_view::npos)
    throw usage_error(fmt::format("{}={} has a comma in it", option, in_quotes(value)),
                      "give one value, without separators; a fraction takes a point, as in 0.5");
  text_ += fmt::format(",{}={}", option, value);
}

void OptionString::add(const Route& route) {
  if (route.address) add("addr", address_text(*route.address));
  if (route.source) add("src_addr", address_text(*route.source));
}

void OptionString::add(const Arguments& args) {
  std::string_view previous;
  for (const OptionFlag& flag : kFlags) {
    // Rows of one name differ only in their help.
    if (std::exchange(previous, flag.name) == flag.name) continue;
    for (const std::string& value : args.all(flag.name)) {
      if (*flag.value == '\0')
        add(flag.option);
      else
        for (const std::string& item : flag.is_list ? split(value, ',') : std::vector{value})
          add(flag.option, takes_number(flag) ? without_leading_zeros(item) : item);
    }
  }
}

Error in_flags(const Error& error, bool for_server) {
  return {error.exit, error.code, text_in_flags(error.what(), for_server),
          text_in_flags(error.next, for_server)};
}

}  // namespace krping
