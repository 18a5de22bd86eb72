// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/tier.h"

namespace orrery::knl_memory {
namespace {

constexpr size_t kMostBanks = size_t{1} << 19U;

struct Defaults {
  const char* capacity;
  const char* controllers;
  const char* channels;
  const char* latency;
  const char* bandwidth;
  const char* read_bandwidth;
  const char* write_bandwidth;
  const char* refresh_time;
  const char* line_energy;
};

struct RowDefaults {
  const char* banks;
  const char* ranks;
  const char* row_size;
  const char* row_time;
  const char* row_cycle;
  const char* read_opening;
  const char* write_opening;
};

// The Xeon Phi 7250. docs/knl_memory.md names the figure on which each calibration rests.
constexpr Defaults kDdr{
    "96GiB",     // Allen et al., Section 3.
    "2",         // Denoyelle et al., Figure 8.
    "3",         // The same.
    "76ns",      // Calibrated.
    "13.9GB/s",  // Calibrated: 72% of the 19.2 GB/s of DDR4-2400.
    "",          // Reads and writes share one bus.
    "",
    "350ns",  // tRFC of an 8 Gb DDR4 device.
    "25nJ",   // Assumed: a third more than MCDRAM, for leaving the package.
};
constexpr Defaults kMcdram{
    "16GiB",     // Allen et al., Section 3.
    "8",         // Denoyelle et al., Figure 8.
    "1",         // One link to each device.
    "108ns",     // Calibrated.
    "63.5GB/s",  // Calibrated.
    "46.5GB/s",  // Calibrated: 81% of a link of 8 bytes at 7.2 GT/s.
    "28.8GB/s",  // Assumed: a link half as wide.
    "0ns",       // Within the sustained rates.
    "19nJ",      // Calibrated.
};

constexpr RowDefaults kDdrRows{
    "16",      // A rank of DDR4 has this many.
    "2",       // Assumed: a DIMM of 16 GiB with 8 Gb devices of 8 bits.
    "8KiB",    // 1,024 columns of 64 bits.
    "28ns",    // tRP and tRCD of DDR4-2400, 17 cycles each.
    "46ns",    // Its tRC.
    "3.3ns",   // Its tRRD_S, for such devices.
    "13.5ns",  // Calibrated.
};
// MCDRAM's banks are not published. They are assumed to be those of a stack of HBM.
constexpr RowDefaults kMcdramRows{
    "128",    // 8 channels of 16 banks.
    "1",      // It has no ranks.
    "2KiB",   // A page of HBM.
    "28ns",   // Its tRP and tRCD.
    "48ns",   // Its tRC.
    "0.5ns",  // A tRRD of 4 ns, in each of the 8 channels.
    "4.1ns",  // Calibrated.
};

Param rate(const std::string& name, const char* fallback, const std::string& help) {
  return Param::quantity(name, "B/s", fallback, help).atLeast("1MB/s").atMost("4TB/s");
}

std::vector<Param> declare(const std::string& name, const std::string& title,
                           const Defaults& defaults) {
  return {
      Param::quantity(name + "_capacity", "B", defaults.capacity,
                      "The node has this much " + title + ".")
          .atMost("4TiB"),
      Param::integer(name + "_controllers", defaults.controllers,
                     title + " has this many controllers: 1, 2 or a multiple of 4.")
          .atLeast("1")
          .atMost("64"),
      Param::integer(name + "_channels", defaults.channels,
                     "Each controller of " + title + " has this many channels.")
          .atLeast("1")
          .atMost("64"),
      Param::quantity(
          name + "_latency", "s", defaults.latency,
          "A read of " + title +
              " that must open its row spends this long in an idle controller and its device.")
          .atMost("1ms"),
      rate(name + "_bandwidth", defaults.bandwidth,
           "A channel of " + title + " sustains this rate, for reads and writes together."),
      rate(name + "_read_bandwidth", defaults.read_bandwidth,
           "A channel of " + title + " reads at most at this rate."),
      rate(name + "_write_bandwidth", defaults.write_bandwidth,
           "A channel of " + title + " writes at most at this rate."),
      Param::quantity(name + "_refresh_period", "s", "7.8us",
                      "Each rank of " + title + " is refreshed this often.")
          .atLeast("100ns")
          .atMost("1s")
          .needs(
              name + "_refresh_time above 0",
              [name](const Params& params) { return params.number(name + "_refresh_time") > 0; }),
      Param::quantity(name + "_refresh_time", "s", defaults.refresh_time,
                      "A refresh stops a rank of " + title + " for this long.")
          .atMost("1ms"),
      Param::quantity(name + "_line_energy", "J", defaults.line_energy,
                      "Reading or writing a line of " + title +
                          " takes this energy, its way through the chip included."),
  };
}

std::vector<Param> declareRows(const std::string& name, const std::string& title,
                               const RowDefaults& defaults) {
  const auto time = [&](const char* suffix, const char* fallback, const std::string& help) {
    return Param::quantity(name + suffix, "s", fallback, help).atMost("1us");
  };
  std::vector<Param> rows{
      Param::integer(
          name + "_ranks", defaults.ranks,
          "Each channel of " + title + " has this many ranks, which are refreshed in turn.")
          .atLeast("1")
          .atMost("8"),
      Param::quantity(name + "_row_size", "B", defaults.row_size,
                      "A row of " + title + " holds this much.")
          .atLeast("1KiB")
          .atMost("1MiB"),
      time("_row_time", defaults.row_time,
           "This much of " + title +
               "'s latency, or at most all of it, goes to closing one row and opening another. A "
               "request for an open row saves it."),
      time("_row_cycle", defaults.row_cycle,
           "A bank of " + title + " opens its rows at least this far apart."),
      time("_read_opening", defaults.read_opening,
           "After a channel of " + title +
               " opens a row for a read, it opens no other for this long."),
      time("_write_opening", defaults.write_opening,
           "After a channel of " + title +
               " opens a row for a write, it opens no other for this long."),
  };
  const std::string prerequisite = name + "_banks and " + name + "_capacity above 0";
  for (Param& param : rows) {
    param = std::move(param).needs(prerequisite, [name](const Params& params) {
      return params.integer(name + "_banks") > 0 && params.number(name + "_capacity") > 0;
    });
  }
  return std::vector{
             Param::integer(
                 name + "_banks", defaults.banks,
                 "Each rank of " + title +
                     " has this many banks, with one open row each. With 0, rows are not modelled.")
                 .atMost("512")} +
         rows;
}

Picos lineTime(const Params& params, const std::string& name) {
  return params.has(name) ? picos(kLineBytes / params.number(name)) : 0;
}

}  // namespace

std::vector<Param> Tier::params() {
  std::vector<Param> mcdram =
      declare("mcdram", "MCDRAM", kMcdram) + declareRows("mcdram", "MCDRAM", kMcdramRows);
  for (Param& param : mcdram) {
    if (param.name == "mcdram_capacity" || param.has_effect) continue;
    param = std::move(param).needs("mcdram_capacity above 0", [](const Params& params) {
      return params.number("mcdram_capacity") > 0;
    });
  }
  return declare("ddr", "DDR", kDdr) + declareRows("ddr", "DDR", kDdrRows) + mcdram;
}

Tier::Tier(const Params& params, const std::string& name, uint32_t clusters)
    : controllers_(params.integer(name + "_controllers")),
      channels_each_(params.integer(name + "_channels")),
      sharers_(controllers_ % clusters == 0 || clusters % controllers_ == 0 ? 1 : clusters),
      cluster_channels_(std::max(controllers_ * sharers_ / clusters, 1U) * channels_each_),
      latency_(picos(params.number(name + "_latency"))),
      line_time_(lineTime(params, name + "_bandwidth")),
      directions_{{{lineTime(params, name + "_read_bandwidth"),
                    picos(params.number(name + "_read_opening"))},
                   {lineTime(params, name + "_write_bandwidth"),
                    picos(params.number(name + "_write_opening"))}}},
      refresh_time_(picos(params.number(name + "_refresh_time"))),
      line_joules_(params.number(name + "_line_energy")),
      ranks_(params.integer(name + "_banks") > 0 ? params.integer(name + "_ranks") : 1),
      banks_each_(ranks_ * params.integer(name + "_banks")),
      stripe_lines_(static_cast<uint64_t>(params.number(name + "_row_size")) / kLineBytes *
                    ((cluster_channels_ + sharers_ - 1) / sharers_)),
      row_time_(std::min(picos(params.number(name + "_row_time")), latency_)),
      channels_(size_t{controllers_} * channels_each_) {
  if (controllers_ > 2 && controllers_ % 4 != 0) {
    throw InputError(name, "_controllers is ", controllers_,
                     ", but must be 1, 2 or a multiple of 4, to divide among the quadrants");
  }
  refresh_spacing_ = picos(params.number(name + "_refresh_period")) / ranks_;
  if (2 * refresh_time_ > refresh_spacing_) {
    throw InputError(name, "_refresh_time is '", params.text(name + "_refresh_time"),
                     "', but the refreshes of ", ranks_, ranks_ == 1 ? " rank" : " ranks",
                     " can take at most half of the ", params.text(name + "_refresh_period"),
                     " of ", name, "_refresh_period");
  }
  if (channels_.size() * banks_each_ > kMostBanks) {
    throw InputError(name, "_banks is ", params.text(name + "_banks"), ", which makes ",
                     channels_.size() * banks_each_,
                     " banks in all ranks and channels, but a tier can have at most ", kMostBanks);
  }
  banks_ = {channels_.size() * banks_each_, picos(params.number(name + "_row_cycle"))};
  for (uint32_t cluster = 0; cluster < clusters; ++cluster) {
    first_channels_.push_back(cluster * controllers_ / clusters * channels_each_);
  }
  for (uint32_t index = 0; index < channels_.size(); ++index) {
    channels_[index].controller = index / channels_each_;
    if (refresh_time_ == 0) continue;
    // The refreshes of a tier's ranks are spread evenly over the period.
    const size_t turn = (index % channels_each_ * controllers_) + (index / channels_each_);
    channels_[index].refresh_end =
        (refresh_spacing_ * (turn + 1) / channels_.size()) + refresh_time_;
  }
}

Tier::Traffic Tier::traffic(uint32_t controller) const {
  Traffic total;
  for (uint32_t index = 0; index < channels_each_; ++index) {
    const Channel& channel = channels_[(controller * channels_each_) + index];
    total.reads += channel.lines[0];
    total.writes += channel.lines[1];
    total.openings += channel.openings;
    total.waited += channel.waited;
    total.busy += std::max({channel.both.busy, channel.each[0].busy, channel.each[1].busy});
    total.opening_busy += channel.opening.busy;
  }
  total.busy /= channels_each_;
  total.opening_busy /= channels_each_;
  return total;
}

double Tier::joules() const {
  uint64_t lines = 0;
  for (const Channel& channel : channels_) lines += channel.lines[0] + channel.lines[1];
  return static_cast<double>(lines) * line_joules_;
}

}  // namespace orrery::knl_memory
