/// StarPU at its most favourable: each part is tied to its device, and only the messages are StarPU's to
/// move.
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/threads.hpp"
#include "baselines/decomposition.hpp"

#include <sched.h>
#include <starpu.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <filesystem>

namespace chorus::bench {
namespace {

/// What StarPU is told when it asks for devices. It asks once, and keeps the answer when it is started again.
std::vector<opencl::SelectedDevice> starpu_devices;

void give_way(void* /*unused*/) {
    const sched_param parameters{};
    ::sched_setscheduler(0, SCHED_IDLE, &parameters);
}

/// Beside other programs, a thread that gives way would hardly ever run.
bool machine_is_quiet() {
    constexpr Seconds probe = 50 * millisecond;
    const std::size_t cores = allowed_cores().size();
    const std::clock_t before = std::clock();
    in_parallel(cores, [end = steady_now() + probe](std::size_t) {
        while (steady_now() < end) {
        }
    });
    return static_cast<Seconds>(std::clock() - before) / CLOCKS_PER_SEC > 0.85 * probe * real(cores);
}

/// StarPU, started on the chosen devices. Its workers spin while idle, so it is paused between runs.
class Starpu {
public:
    explicit Starpu(const Options& options) {
        if (starpu_devices.empty()) starpu_devices = classified_devices(options);
        std::string folder = (std::filesystem::temp_directory_path() / "chorus-starpu-XXXXXX").string();
        if (::mkdtemp(folder.data()) == nullptr) fail("cannot make a folder for StarPU like {}", folder);
        folder_ = folder;
        ::setenv("STARPU_PERF_MODEL_DIR", folder.c_str(), 1);
        ::setenv("STARPU_OPENCL_ON_CPUS", "1", 1);
        ::setenv("STARPU_SILENT", "1", 1);
        if (starpu_devices.back().info.type ==
            "cpu") {  // with no core to spare, the fastest of the settings tried
            ::setenv("STARPU_WORKERS_NOBIND", "1", 0);
            ::setenv("STARPU_DISABLE_ASYNCHRONOUS_COPY", "1", 0);
        }

        const bool quiet = machine_is_quiet();
        starpu_conf configuration{};
        starpu_conf_init(&configuration);
        configuration.ncpus = configuration.ncuda = 0;
        configuration.nopencl = static_cast<int>(starpu_devices.size());
        configuration.catch_signals = 0;
        const std::vector<Core> cores = allowed_cores();
        const int status = starpu_init(&configuration);
        confine_thread(0, cores);  // its calibration leaves this thread on one core
        if (status != 0) fail("StarPU did not start");
        // Or a CPU device's copies would wait for a spinning worker's time slice to end.
        if (quiet) starpu_execute_on_each_worker(give_way, nullptr, STARPU_OPENCL);
        starpu_pause();
    }

    Starpu(const Starpu&) = delete;
    Starpu& operator=(const Starpu&) = delete;

    ~Starpu() {
        starpu_resume();
        starpu_shutdown();
        std::error_code ignored;
        std::filesystem::remove_all(folder_, ignored);
    }

    /// Each with the context and queue that StarPU made. A seat's number is its worker's.
    static std::vector<Seat> seats() {
        std::vector<Seat> seats;
        std::vector<bool> taken(starpu_worker_get_count());
        for (const opencl::SelectedDevice& member : starpu_devices) {
            for (std::size_t worker = 0; worker < taken.size(); ++worker) {
                const int number = starpu_worker_get_devid(static_cast<int>(worker));
                cl_device_id device = nullptr;
                starpu_opencl_get_device(number, &device);
                if (device != member.id || taken[worker]) continue;
                taken[worker] = true;
                cl_context context = nullptr;
                cl_command_queue queue = nullptr;
                starpu_opencl_get_context(number, &context);
                starpu_opencl_get_queue(number, &queue);
                seats.push_back({member, worker, cl::Context(context, true), cl::CommandQueue(queue, true)});
                break;
            }
        }
        if (seats.size() != starpu_devices.size()) fail("StarPU did not take all the devices");
        return seats;
    }

private:
    std::filesystem::path folder_;
};

class OnStarpu final : private Starpu, public DividedContestant {
public:
    OnStarpu(const Options& options, const IterativeJob& job)
        : Starpu(options), DividedContestant(seats(), job) {
        starpu_codelet_init(&codelet_);
        codelet_.where = STARPU_OPENCL;
        codelet_.opencl_funcs[0] = do_round;
        codelet_.nbuffers = STARPU_VARIABLE_NBUFFERS;
        list_divisions(false, false);
    }

    void run() override {
        starpu_resume();
        const std::size_t parts = parts_->seats.size();
        std::vector<starpu_data_handle_t> turns(parts);
        for (starpu_data_handle_t& turn : turns) starpu_void_data_register(&turn);
        std::vector<starpu_data_handle_t> messages(2 * parts_->channels.size());
        for (std::size_t index = 0; index < messages.size(); ++index) {
            starpu_vector_data_register(&messages[index], -1, 0, 1, parts_->channels[index / 2].size);
        }

        std::deque<Round> rounds;
        for (int number = 0; number < parts_->rounds; ++number) {
            for (std::size_t part = 0; part < parts; ++part) {
                Round& round = rounds.emplace_back(Round{parts_.get(), part, number});
                std::vector<starpu_data_descr> data;
                for_each_message(round, [&](std::size_t channel, bool sends) {
                    const auto parity = static_cast<std::size_t>((sends ? number : number - 1) % 2);
                    data.push_back({messages[2 * channel + parity], sends ? STARPU_W : STARPU_R});
                });
                data.push_back({turns[part], STARPU_RW});
                const int status = starpu_task_insert(&codelet_, STARPU_DATA_MODE_ARRAY, data.data(),
                                                      static_cast<int>(data.size()), STARPU_CL_ARGS_NFREE,
                                                      &round, sizeof round, STARPU_EXECUTE_ON_WORKER,
                                                      static_cast<int>(parts_->seats[part].number), 0);
                if (status != 0) fail("StarPU refused a task");
            }
        }
        starpu_task_wait_for_all();
        for (starpu_data_handle_t handle : turns) starpu_data_unregister_no_coherency(handle);
        for (starpu_data_handle_t handle : messages) starpu_data_unregister_no_coherency(handle);
        starpu_pause();
    }

private:
    struct Round {
        Decomposition* parts;
        std::size_t part;
        int number;
    };

    void divided() override {}

    /// Those that it receives, then those that it sends.
    template <class Visit>
    static void for_each_message(const Round& round, Visit visit) {
        const auto& channels = round.parts->channels;
        for (std::size_t index = 0; index < channels.size() && round.number > 0; ++index) {
            if (std::ranges::count(channels[index].to, round.part) > 0) visit(index, false);
        }
        for (std::size_t index = 0; index < channels.size() && round.number + 1 < round.parts->rounds;
             ++index) {
            if (channels[index].from == round.part) visit(index, true);
        }
    }

    static void do_round(void** buffers, void* argument) {
        const Round& round = *static_cast<const Round*>(argument);
        Decomposition& parts = *round.parts;
        const cl::CommandQueue& queue = parts.seats[round.part].queue;
        const auto copy_messages = [&](bool outgoing) {
            for_each_message(round, [&](std::size_t channel, bool sends) {
                if (sends != outgoing) return;
                const auto& data = *static_cast<const starpu_vector_interface*>(*buffers++);
                // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how StarPU hands a buffer over
                const Decomposition::Spot message{cl::Buffer(reinterpret_cast<cl_mem>(data.dev_handle), true),
                                                  data.offset};
                const Decomposition::Spot own =
                    parts.spot(channel, round.part, sends ? round.number : round.number - 1);
                const auto& [from, to] = sends ? std::tie(own, message) : std::tie(message, own);
                queue.enqueueCopyBuffer(from.buffer, to.buffer, from.offset, to.offset,
                                        parts.channels[channel].size);
            });
        };
        if (round.number == 0) parts.load(round.part);
        copy_messages(false);
        parts.compute_before_sending(round.part, round.number);
        copy_messages(true);
        if (round.number + 1 == parts.rounds) parts.store(round.part);
        // An asynchronous task would have its worker poll, on a core that a CPU device needs.
        if (parts.seats.size() > 1 || round.number + 1 == parts.rounds) queue.finish();
    }

    starpu_codelet codelet_{};
};

}  // namespace

std::unique_ptr<Contestant> on_starpu(const Options& options, const IterativeJob& job) {
    if (opencl::choose_devices(options).size() > STARPU_MAXOPENCLDEVS) return nullptr;
    return std::make_unique<OnStarpu>(options, job);
}

}  // namespace chorus::bench

/// StarPU cannot be handed devices, and never makes sub-devices. This definition comes before the loader's,
/// so it finds exactly the devices that Chorus uses. Nothing else in this program lists devices through the
/// loader.
extern "C" CHORUS_API cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type /*device_type*/,
                                            cl_uint num_entries, cl_device_id* devices,
                                            cl_uint* num_devices) {
    cl_uint count = 0;
    for (const chorus::opencl::SelectedDevice& member : chorus::bench::starpu_devices) {
        if (member.listed->platform.id != platform) continue;
        if (count < num_entries) devices[count] = member.id;
        ++count;
    }
    if (num_devices != nullptr) *num_devices = count;
    return count == 0 ? CL_DEVICE_NOT_FOUND : CL_SUCCESS;
}
