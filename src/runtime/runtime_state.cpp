#include "runtime/runtime_state.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/fork.hpp"
#include "base/hash.hpp"
#include "base/option_table.hpp"
#include "base/text.hpp"
#include "cluster/node.hpp"
#include "device/opencl/link_probe.hpp"
#include "device/opencl/opencl_device.hpp"
#include "runtime/program_state.hpp"

#include <algorithm>

namespace chorus::detail {
namespace {

constexpr unsigned most_useful_copy_threads = 8;
constexpr double copy_rate_per_thread = 5e9;

/// Keeps the place of a device that would not open, so that the others keep their numbers.
/// No program is built for it, so it is never given work.
class ClosedDevice final : public Device {
public:
    explicit ClosedDevice(const opencl::Member& member) : member_(member) {}

    const std::string& name() const override { return member_.info.name; }
    DeviceTraits traits() const override { return {.twin = member_.traits.twin}; }
    Manner manner() const override { return {}; }
    void submit(std::span<const Command> /*commands*/) override {}
    void collect(std::vector<Completion>& /*completions*/) override {}
    std::optional<Seconds> next_due() const override { return std::nullopt; }
    HostMemory allocate_pinned(Bytes /*size*/) override { return nullptr; }

private:
    const opencl::Member& member_;
};

const Options& validated(const Options& options, const cluster::Team* team) {
    refuse_in_forked_child();
    validate(options);
    if (options.cluster && team == nullptr) fail("only a program that uses the C++ API can run on a cluster");
    return options;
}

cluster::JointTrace open_trace(const Options& options, cluster::Team* team) {
    if (team != nullptr) return cluster::join_trace(*team, options.trace);
    return {options.trace.empty() ? nullptr : trace::TraceFile::open(options.trace), {}};
}

std::vector<DeviceInfo> infos_of(const std::vector<opencl::Member>& members) {
    std::vector<DeviceInfo> infos;
    infos.reserve(members.size());
    for (const opencl::Member& member : members) infos.push_back(member.info);
    return infos;
}

std::string machine_identity(const std::vector<opencl::Member>& members) {
    std::string identity;
    for (const opencl::Member& member : members) {
        const DeviceTraits& traits = member.traits;
        identity += fmt::format("{}|{}|{}|{}|{}\n", member.listed->identity, member.info.compute_units,
                                traits.in_place, traits.overlaps, std::bit_width(traits.memory));
    }
    return identity;
}

void keep_for_ever(OpenDevices devices) {
    static std::atomic<OpenDevices*> last;
    last = new OpenDevices(std::move(devices));
}

ByteRange addresses_of(const void* memory, Bytes size) {
    const auto begin = reinterpret_cast<std::uintptr_t>(memory);
    return {begin, begin + size};
}

}  // namespace

RuntimeState::RuntimeState(const Options& chosen, std::shared_ptr<cluster::Team> ranks)
    : options(validated(chosen, ranks.get())),
      log(options.verbose),
      team(std::move(ranks)),
      tracing(open_trace(options, team.get())),
      cache(options),
      members(team ? cluster::take_share_of_node(*team, options) : opencl::choose_members(options)),
      infos(infos_of(members)),
      sites(cache, machine_identity(members) + (team ? std::to_string(team->ranks()) : ""), members.size()) {
    if (!options.shares.empty() && options.shares.size() != members.size()) {
        fail("the shares have {} weights, but the number of devices is {}", options.shares.size(),
             members.size());
    }
    for (const std::string& problem : opencl::inventory().problems) log("{}", problem);
    if (team) open();  // all ranks must do so at the same point
}

RuntimeState::~RuntimeState() {
    open_.cluster.reset();
    if (open_.engine) open_.engine->settle();
    if (open_.engine && open_.engine->has_abandoned_a_device()) keep_for_ever(std::move(open_));
    open_.engine.reset();
    keep_timings();
}

void RuntimeState::keep_timings() const {
    try {
        sites.save();
    } catch (const std::exception& error) {
        log("timings were not kept: {}", error.what());
    }
}

Engine::Settings RuntimeState::engine_settings() const {
    const auto cores = static_cast<unsigned>(allowed_cores().size());
    unsigned computing_cores = 0;
    for (const DeviceInfo& info : infos) computing_cores += info.type == "cpu" ? info.compute_units : 0;

    Engine::Settings settings;
    settings.log = log;
    settings.callers_are_awaited = team != nullptr;
    settings.execution.lanes_may_spin = cores > std::max(computing_cores, 1U);
    settings.execution.copy_threads = options.copy_threads != 0
                                          ? options.copy_threads
                                          : std::clamp(cores * 3 / 4, 1U, most_useful_copy_threads);
    settings.policy = {options.split,          options.shares,
                       options.piece_size,     settings.execution.copy_threads * copy_rate_per_thread,
                       options.slice_time,     options.deadline,
                       options.keep_host_copy, settings.execution.lanes_may_spin};
    if (options.deadline > 0 && (options.slice_time == 0 || options.slice_time > options.deadline / 4))
        settings.policy.slice_time = options.deadline / 4;
    if (options.reproducible && options.shares.empty()) {
        for (const opencl::Member& member : members)
            settings.policy.shares.push_back(member.traits.nominal_speed);
    }
    return settings;
}

std::unique_ptr<trace::Recorder> RuntimeState::start_trace(std::span<Device* const> devices,
                                                           Seconds opening_began) const {
    if (!tracing.outlet) return nullptr;
    trace::RuntimeFacts facts = describe_devices(devices);
    facts.program = module_containing(nullptr).filename();
    facts.fixed_shares = options.reproducible || !options.shares.empty();
    facts.cached = options.cache;
    facts.overlap = options.overlap;
    facts.never_splits = options.split == Split::never;
    facts.membership = tracing.membership;
    if (team && team->rank() > 0) facts.program += fmt::format(", rank {}", team->rank());
    for (std::size_t index = 0; team && index < members.size(); ++index) {
        trace::DeviceFacts& device = facts.devices[index];
        device.name = fmt::format("rank {}: {}", team->rank(), device.name);
        device.model =
            static_cast<unsigned>(mix(infos[index].compute_units, members[index].listed->info.name));
    }
    auto recorder = std::make_unique<trace::Recorder>(tracing.outlet, facts);
    recorder->add({trace::Activity::program, recorder->label("no work given"), {created_, opening_began}});
    recorder->add(
        {trace::Activity::build, recorder->label("opening the devices"), {opening_began, steady_now()}});
    return recorder;
}

OpenDevices& RuntimeState::open() {
    refuse_in_forked_child();
    if (is_open_) return open_;
    const std::lock_guard lock(open_mutex_);
    if (is_open_) return open_;

    const Seconds began = steady_now();
    OpenDevices opened;
    opened.contexts.resize(members.size());
    opened.failures.resize(members.size());
    opened.devices.resize(members.size());
    const auto attempt = [&](std::size_t index, auto action) {
        try {
            if (opened.failures[index].empty()) action();
        } catch (const Error& error) {
            opened.failures[index] = fmt::format("{} is left out: {}", infos[index].name, error.what());
            opened.contexts[index].reset();
            opened.devices[index] = std::make_unique<ClosedDevice>(members[index]);
            log("{}", opened.failures[index]);
        }
    };
    in_parallel(members.size(), [&](std::size_t index) {
        attempt(index, [&] { opened.contexts[index] = std::make_shared<opencl::Context>(members[index]); });
    });
    // Links are measured one at a time. Parts and clones of a device share one, or chance would tell them
    // apart.
    std::map<const opencl::Listed*, Link> links;
    std::vector<Device*> devices;
    for (std::size_t index = 0; index < members.size(); ++index) {
        attempt(index, [&] {
            const opencl::Listed* const listed = members[index].listed;
            if (!links.contains(listed)) links.emplace(listed, opencl::measure_link(*opened.contexts[index]));
            opened.devices[index] = std::make_unique<opencl::OpenclDevice>(
                opened.contexts[index], links[listed], tracing.outlet != nullptr);
        });
        devices.push_back(opened.devices[index].get());
        const Link link = devices.back()->traits().link;
        log("{}: {:.1f} us a command, {:.1f} us a round trip, {:.1f} GB/s up, {:.1f} GB/s down",
            infos[index].name, link.command / microsecond, link.round_trip / microsecond,
            link.upload_rate / 1e9, link.download_rate / 1e9);
    }
    if (std::ranges::count(opened.contexts, nullptr) == std::ssize(members)) {
        fail("no device could be opened:\n  {}", join(opened.failures, "\n  "));
    }
    opened.recorder = start_trace(devices, began);
    Engine::Settings settings = engine_settings();
    settings.execution.recorder = opened.recorder.get();
    opened.engine = std::make_unique<Engine>(devices, settings);
    if (team)
        opened.cluster = std::make_unique<cluster::Cluster>(*team, *opened.engine, options.reproducible, log);
    open_ = std::move(opened);
    is_open_ = true;
    return open_;
}

ProgramState& RuntimeState::built_in_program(const std::string& source) {
    const std::lock_guard lock(programs_mutex_);
    std::shared_ptr<ProgramState>& program = built_in_programs_[source];
    if (!program) program = std::make_shared<ProgramState>(*this, make_source(source, "<operator>", {}));
    return *program;
}

void RuntimeState::borrow(const void* memory, Bytes size, bool read_only) {
    const ByteRange addresses = addresses_of(memory, size);
    const std::lock_guard lock(borrowed_mutex_);
    for (const Borrowed& other : borrowed_) {
        if (other.addresses.overlaps(addresses) && !(other.read_only && read_only)) {
            fail("this memory is wrapped by another buffer already: pass that one instead");
        }
    }
    borrowed_.push_back({addresses, read_only});
}

void RuntimeState::give_back(const void* memory, Bytes size) {
    const std::lock_guard lock(borrowed_mutex_);
    borrowed_.erase(std::ranges::find(borrowed_, addresses_of(memory, size), &Borrowed::addresses));
}

}  // namespace chorus::detail
