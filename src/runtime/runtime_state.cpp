#include "runtime/runtime_state.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/fork.hpp"
#include "base/hash.hpp"
#include "base/option_table.hpp"
#include "base/text.hpp"
#include "cluster/node.hpp"
#include "runtime/program_state.hpp"

#include <algorithm>

namespace chorus::detail {
namespace {

constexpr unsigned most_useful_copy_threads = 8;
constexpr double copy_rate_per_thread = 5e9;

const Options& validated(const Options& options, const cluster::Team* team) {
    refuse_in_forked_child();
    validate(options);
    if ((options.cluster || options.communicator) && team == nullptr)
        fail("only OpenCL kernels on the C++ API can run on a cluster");
    return options;
}

cluster::JointTrace open_trace(const Options& options, cluster::Team* team) {
    if (team != nullptr) return cluster::join_trace(*team, options.trace);
    return {options.trace.empty() ? nullptr : trace::TraceFile::open(options.trace), {}};
}

std::vector<DeviceInfo> infos_of(const std::vector<opencl::SelectedDevice>& members) {
    std::vector<DeviceInfo> infos;
    infos.reserve(members.size());
    for (const opencl::SelectedDevice& member : members) infos.push_back(member.info);
    return infos;
}

std::vector<DeviceInfo> infos_of(const std::vector<std::shared_ptr<Backend>>& backends,
                                 const Options& options) {
    if (backends.empty()) fail("a runtime needs at least one queue");
    std::vector<DeviceInfo> infos;
    for (const std::shared_ptr<Backend>& backend : backends) {
        DeviceInfo& info = infos.emplace_back(backend->facts().info);
        info.index = static_cast<unsigned>(infos.size() - 1);
        if (backends.size() > 1) info.name += fmt::format(" (queue {})", infos.size());
        info.in_place = info.in_place && options.zero_copy && options.deadline == 0;
    }
    return infos;
}

std::string machine_identity(const std::vector<DeviceInfo>& infos) {
    std::string identity;
    for (const DeviceInfo& info : infos)
        identity += fmt::format("{}|{}|{}|{}\n", info.name, info.driver, info.compute_units, info.in_place);
    return identity;
}

std::string machine_identity(const std::vector<opencl::SelectedDevice>& members) {
    std::string identity;
    for (const opencl::SelectedDevice& member : members) {
        const DeviceTraits& traits = member.traits;
        identity += fmt::format("{}|{}|{}|{}|{}\n", member.listed->identity, member.info.compute_units,
                                traits.zero_copy, traits.overlaps, std::bit_width(traits.memory.capacity));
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
      members(team ? cluster::take_share_of_node(*team, options) : opencl::choose_devices(options)),
      infos(infos_of(members)),
      profiles(cache, machine_identity(members) + (team ? std::to_string(team->ranks()) : ""),
               members.size()) {
    check_shares();
    for (const std::string& problem : opencl::inventory(options.devices).problems) log("{}", problem);
    if (team) open();  // all ranks must do so at the same point
}

RuntimeState::RuntimeState(const Options& chosen, std::vector<std::shared_ptr<Backend>> given)
    : options(validated(chosen, nullptr)),
      log(options.verbose),
      tracing(open_trace(options, nullptr)),
      cache(options),
      backends(std::move(given)),
      infos(infos_of(backends, options)),
      profiles(cache, machine_identity(infos), infos.size()) {
    watch_for_forks();
    check_shares();
}

void RuntimeState::check_shares() const {
    if (!options.shares.empty() && options.shares.size() != infos.size())
        fail("the shares have {} weights, but the number of devices is {}", options.shares.size(),
             infos.size());
}

RuntimeState::~RuntimeState() {
    open_.cluster.reset();
    if (!open_.engine) return;
    open_.engine->settle();
    keep_timings();
    if (open_.engine->has_abandoned_a_device()) keep_for_ever(std::move(open_));
    open_.engine.reset();
}

void RuntimeState::keep_timings() const {
    try {
        profiles.save(*open_.engine);
    } catch (const std::exception& error) {
        log("timings were not kept: {}", error.what());
    }
}

Engine::Settings RuntimeState::engine_settings(std::span<Device* const> devices) const {
    const auto cores = static_cast<unsigned>(allowed_cores().size());
    unsigned computing_cores = 0;
    for (const DeviceInfo& info : infos) computing_cores += info.type == "cpu" ? info.compute_units : 0;

    Engine::Settings settings;
    settings.log = log;
    settings.callers_are_awaited = team != nullptr;
    settings.execution.workers_may_spin = cores > std::max(computing_cores, 1U);
    settings.execution.copy_threads = options.copy_threads != 0
                                          ? options.copy_threads
                                          : std::clamp(cores - cores / 4, 1U, most_useful_copy_threads);
    settings.policy = {options.split,          options.shares,
                       options.piece_size,     settings.execution.copy_threads * copy_rate_per_thread,
                       options.slice_time,     options.deadline,
                       options.keep_host_copy, settings.execution.workers_may_spin};
    if (options.deadline > 0 && (options.slice_time == 0 || options.slice_time > options.deadline / 4))
        settings.policy.slice_time = options.deadline / 4;
    if (options.reproducible && options.shares.empty()) {
        for (const Device* device : devices) settings.policy.shares.push_back(device->traits().nominal_speed);
    }
    return settings;
}

std::unique_ptr<trace::Recorder> RuntimeState::start_trace(std::span<Device* const> devices,
                                                           Seconds opening_began) const {
    if (!tracing.sink) return nullptr;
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
    auto recorder = std::make_unique<trace::Recorder>(tracing.sink, facts);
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
    OpenDevices opened{backends.empty() ? open_members(members, tracing.sink != nullptr, log)
                                        : open_backends(backends, infos, options, log)};
    std::vector<Device*> devices;
    devices.reserve(opened.devices.size());
    for (const std::unique_ptr<Device>& device : opened.devices) devices.push_back(device.get());
    opened.recorder = start_trace(devices, began);
    Engine::Settings settings = engine_settings(devices);
    settings.execution.recorder = opened.recorder.get();
    opened.engine = std::make_unique<Engine>(devices, settings);
    if (team)
        opened.cluster = std::make_unique<cluster::Cluster>(*team, *opened.engine, options.reproducible, log);
    open_ = std::move(opened);
    is_open_ = true;
    return open_;
}

ProgramState& RuntimeState::kept_program(const std::string& key,
                                         const std::function<std::shared_ptr<ProgramState>()>& make) {
    const std::lock_guard lock(programs_mutex_);
    std::shared_ptr<ProgramState>& program = kept_programs_[key];
    if (!program) program = make();
    return *program;
}

ProgramState& RuntimeState::built_in_program(const std::string& source) {
    return kept_program(
        source, [&] { return std::make_shared<ProgramState>(*this, make_source(source, "<operator>", {})); });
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
