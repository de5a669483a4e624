#pragma once

#include "base/disk_cache.hpp"
#include "base/log.hpp"
#include "cluster/cluster.hpp"
#include "cluster/joint_trace.hpp"
#include "device/opencl/context.hpp"
#include "engine/engine.hpp"
#include "runtime/site_store.hpp"

#include <chorus/runtime.hpp>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace chorus::detail {

/// A runtime's devices, once they are open, and the engine on them.
struct OpenDevices {
    std::vector<std::shared_ptr<const opencl::Context>> contexts;  ///< Null where a device would not open.
    std::vector<std::string> failures;                             ///< Why not.
    std::vector<std::unique_ptr<Device>> devices;
    std::unique_ptr<trace::Recorder> recorder;  ///< Null unless there is a trace.
    std::unique_ptr<Engine> engine;
    std::unique_ptr<cluster::Cluster> cluster;  ///< Null unless there is a team.
};

class RuntimeState : public std::enable_shared_from_this<RuntimeState> {
public:
    explicit RuntimeState(const Options& chosen, std::shared_ptr<cluster::Team> ranks = nullptr);
    RuntimeState(const RuntimeState&) = delete;
    RuntimeState& operator=(const RuntimeState&) = delete;
    ~RuntimeState();

    /// Opening a card takes a third of a second, so it is done on first use, and for all devices at once.
    OpenDevices& open();
    Engine& engine() { return *open().engine; }
    cluster::Cluster* cluster() { return open().cluster.get(); }

    /// Does a call of the API.
    template <class Call>
    auto serve(Call call) {
        return cluster::as_one(team.get(), call);
    }

    /// For the next run. The engine must be idle.
    void keep_timings() const;

    /// A program of Chorus's own, built once.
    ProgramState& built_in_program(const std::string& source);

    /// Notes that a buffer wraps this memory. Throws if another does, unless neither is ever written.
    void borrow(const void* memory, Bytes size, bool read_only);
    void give_back(const void* memory, Bytes size);

    const Options options;
    const Log log;
    const std::shared_ptr<cluster::Team> team;  ///< Null outside a cluster.
    const cluster::JointTrace tracing;
    const DiskCache cache;
    const std::vector<opencl::Member> members;
    std::vector<DeviceInfo> infos;
    SiteStore sites;

private:
    struct Borrowed {
        ByteRange addresses;
        bool read_only;
    };

    Engine::Settings engine_settings() const;
    std::unique_ptr<trace::Recorder> start_trace(std::span<Device* const> devices,
                                                 Seconds opening_began) const;

    const Seconds created_ = steady_now();
    std::mutex open_mutex_;
    std::atomic<bool> is_open_ = false;
    OpenDevices open_;

    std::mutex programs_mutex_;
    std::map<std::string, std::shared_ptr<ProgramState>> built_in_programs_;

    std::mutex borrowed_mutex_;
    std::vector<Borrowed> borrowed_;
};

}  // namespace chorus::detail
