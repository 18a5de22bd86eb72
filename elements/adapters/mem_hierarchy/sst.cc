// SPDX-License-Identifier: BSD-3-Clause
#include <sst/core/sst_config.h>

#include <sst/core/link.h>
#include <sst/elements/memHierarchy/membackend/memBackend.h>

#include <optional>

#include "adapters/mem_hierarchy/addressed_memory.h"
#include "engines/run_directory.h"
#include "engines/sst/eli.h"
#include "engines/sst/event.h"

namespace orrery::mem_hierarchy {

/// Fills the slot "backend" of a memHierarchy.MemController.
class KnlBackend final : public SST::MemHierarchy::SimpleMemBackend {
 public:
  static Element describe() {
    std::vector<Param> recording = RunDirectory::params();
    recording.front() = Param::text(
        "out", "",
        "The backend writes a run directory here at the end. By default it writes none.");
    for (auto param = recording.begin() + 1; param != recording.end(); ++param) {
      *param = std::move(*param).needs("out", [](const Params& given) { return given.has("out"); });
    }
    Element described;
    described.help =
        "This memory backend models the DDR and MCDRAM of a Knights Landing node, in flat, cache "
        "or hybrid mode.";
    described.params =
        AddressedMemory::params() +
        std::vector{Param::integer("max_requests_per_cycle", "0",
                                   "The memory takes this many requests in a cycle of the "
                                   "controller. With 0 or -1 it takes any number.")
                        .atLeast("-1")
                        .atMost("1e9")} +
        recording;
    described.statistics = AddressedMemory::totalsInfo();
    described.statistics.push_back(
        {"read_latency", "ns", "A read took this long, with its time in queues."});
    described.statistics.push_back(
        {"write_latency", "ns", "A write waited this long until the memory took it."});
    return described;
  }

  static const sst::Documentation& documentation() {
    static const sst::Documentation kDocumentation(describe());
    return kDocumentation;
  }
  SST_ELI_REGISTER_SUBCOMPONENT(KnlBackend, "orrery_mem_hierarchy", "knl",
                                SST_ELI_ELEMENT_VERSION(1, 0, 0), documentation().help,
                                SST::MemHierarchy::SimpleMemBackend)
  ORRERY_SST_DOCUMENT()

  KnlBackend() = default;
  KnlBackend(SST::ComponentId_t id, SST::Params& params)
      : SimpleMemBackend(id, noParams()),
        given_(sst::givenParams(params)),
        time_base_(getCoreTimeBase().getDoubleValue()) {
    build();
    const SST::TimeConverter tick = getTimeConverter(getCoreTimeBase());
    answer_link_ = configureSelfLink(
        "answer", tick, new SST::Event::Handler<KnlBackend, &KnlBackend::onAnswer>(this));
    wake_link_ = configureSelfLink("wake", tick,
                                   new SST::Event::Handler<KnlBackend, &KnlBackend::onWake>(this));
    for (const MeasureInfo& statistic : describe().statistics) {
      statistics_.push_back(registerStatistic<double>(statistic.name));
    }
  }

  bool isClocked() override { return false; }

  bool issueRequest(ReqId id, SST::MemHierarchy::Addr address, bool is_write,
                    unsigned /*bytes*/) override {
    if (memory_->isFull()) return false;
    sst::guarded(*this, [&] {
      memory_->request(now(), id, address, is_write, answers_);
      schedule();
    });
    return true;
  }

  void finish() override {
    if (!directory_) return;
    memory_->report(outcome_.results);
    for (const auto& [name, value] : resolved_) {
      outcome_.results.row("memory_parameters", {{"name", name}, {"value", value}});
    }
    sst::guarded(*this, [&] { directory_->write("sst", time_base_, outcome_); });
  }

  void serialize_order(sst::Serializer& ser) override {
    SimpleMemBackend::serialize_order(ser);
    SST_SER(answer_link_);
    SST_SER(wake_link_);
    SST_SER(statistics_);
    sst::serializeThroughArchive(ser, [&](Archive& archive) {
      archive(given_, time_base_, wake_, reported_, outcome_);
      if (archive.loading()) build();
      archive(*memory_);
    });
  }

 private:
  /// The base class gets no parameters, since it would answer a mistake with a backtrace.
  static SST::Params& noParams() {
    thread_local SST::Params none;
    none.enableVerify(false);
    return none;
  }

  void build() {
    sst::guarded(*this, [&] {
      if (time_base_.seconds(1) > 1e-9) {
        throw InputError("the time base is ", time_base_.seconds(1),
                         " s, but memory needs 1ns or finer");
      }
      const Params params(describe().params, given_);
      memory_ = std::make_unique<AddressedMemory>(params.requireEffect());
      m_memSize = memory_->bytes();
      const auto rate = static_cast<int32_t>(params.integer("max_requests_per_cycle"));
      m_maxReqPerCycle = rate > 0 ? rate : -1;
      resolved_ = params.all();
      for (const Param& param : RunDirectory::params()) resolved_.erase(param.name);
      if (params.has("out")) directory_.emplace(params);
    });
  }

  Picos now() const { return knl_memory::picos(time_base_.seconds(getCurrentSimCycle())); }

  void send(SST::Link* link, Picos time, uint64_t tag) {
    const Time tick = time_base_.ticks(knl_memory::seconds(time));
    link->send(std::max(tick, getCurrentSimCycle()) - getCurrentSimCycle(), new sst::Event(tag, 0));
  }

  /// Sends the answers on their way, asks for the next wake-up, and feeds the statistics.
  void schedule() {
    for (const AddressedMemory::Answer& answer : answers_) {
      send(answer_link_, answer.time, answer.handle);
    }
    answers_.clear();
    if (const Picos next = memory_->nextTime(); next < wake_) {
      wake_ = next;
      send(wake_link_, next, next);
    }
    const AddressedMemory::Totals totals = memory_->totals();
    for (size_t index = 0; index < totals.size(); ++index) {
      const double growth = totals.at(index) - reported_.at(index);
      if (growth > 0) statistics_[index]->addData(growth);
    }
    reported_ = totals;
  }

  uint64_t takeTag(SST::Event* event) {
    const std::unique_ptr<sst::Event> ours(static_cast<sst::Event*>(event));
    ++outcome_.handled_events;
    outcome_.last_event = getCurrentSimCycle();
    return ours->tag;
  }

  void onWake(SST::Event* event) {
    if (takeTag(event) != wake_) return;  // An earlier one has taken its place.
    sst::guarded(*this, [&] {
      memory_->advance(std::exchange(wake_, AddressedMemory::kNever), answers_);
      schedule();
    });
  }

  void onAnswer(SST::Event* event) {
    const auto request = memory_->complete(static_cast<uint32_t>(takeTag(event)), now());
    statistics_[AddressedMemory::kTotals + (request.is_write ? 1 : 0)]->addData(
        static_cast<double>(now() - request.made) / knl_memory::kStep);
    handleMemResponse(request.id);
  }

  ParamText given_;
  TimeBase time_base_;
  SST::Link* answer_link_ = nullptr;
  SST::Link* wake_link_ = nullptr;
  /// These are in the order of `describe`.
  std::vector<SST::Statistics::Statistic<double>*> statistics_;
  Picos wake_ = AddressedMemory::kNever;
  AddressedMemory::Totals reported_{};
  Outcome outcome_;

  std::unique_ptr<AddressedMemory> memory_;
  ParamText resolved_;
  std::optional<RunDirectory> directory_;
  std::vector<AddressedMemory::Answer> answers_;

  ImplementSerializable(orrery::mem_hierarchy::KnlBackend)
};

}  // namespace orrery::mem_hierarchy
