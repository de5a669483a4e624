#pragma once

#include "base/disk_cache.hpp"
#include "base/log.hpp"
#include "cluster/cluster.hpp"
#include "cluster/joint_trace.hpp"
#include "engine/engine.hpp"
#include "runtime/opening.hpp"
#include "runtime/profile_store.hpp"

#include <chorus/runtime.hpp>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace chorus::detail {

/// The open devices, and what runs on them.
struct OpenDevices : Opened {
    std::unique_ptr<trace::Recorder> recorder{};  ///< Null unless there is a trace.
    std::unique_ptr<Engine> engine{};
    std::unique_ptr<cluster::Cluster> cluster{};  ///< Null unless there is a team.
};

class RuntimeState : public std::enable_shared_from_this<RuntimeState> {
public:
    explicit RuntimeState(const Options& chosen, std::shared_ptr<cluster::Team> ranks = nullptr);
    RuntimeState(const Options& chosen, std::vector<std::shared_ptr<Backend>> given);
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

    /// For the next run. The devices must be open.
    void keep_timings() const;

    /// It is made once, and lives as long as the runtime.
    ProgramState& kept_program(const std::string& key,
                               const std::function<std::shared_ptr<ProgramState>()>& make);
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
    const std::vector<opencl::SelectedDevice> members;  ///< One of these two is empty.
    const std::vector<std::shared_ptr<Backend>> backends;
    std::vector<DeviceInfo> infos;
    ProfileStore profiles;

private:
    struct Borrowed {
        ByteRange addresses;
        bool read_only;
    };

    void check_shares() const;
    Engine::Settings engine_settings(std::span<Device* const> devices) const;
    std::unique_ptr<trace::Recorder> start_trace(std::span<Device* const> devices,
                                                 Seconds opening_began) const;

    const Seconds created_ = steady_now();
    std::mutex open_mutex_;
    std::atomic<bool> is_open_ = false;
    OpenDevices open_;

    std::mutex programs_mutex_;
    std::map<std::string, std::shared_ptr<ProgramState>> kept_programs_;

    std::mutex borrowed_mutex_;
    std::vector<Borrowed> borrowed_;
};

}  // namespace chorus::detail
