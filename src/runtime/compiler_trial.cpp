#include "runtime/compiler_trial.hpp"

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "runtime/analyzer_client.hpp"

#include <nlohmann/json.hpp>

namespace chorus::detail {
namespace {

constexpr Seconds trial_time_limit = 600;
/// A driver may write to the child's output too, so the outcome is what follows this line.
constexpr std::string_view outcome_mark = "\nThe compiler has returned.\n";

}  // namespace

void try_compiler_apart(const RuntimeState& runtime, const PhysicalDevice& device, const std::string& text,
                        const std::vector<std::string>& options, const std::stop_token& stop) {
    const std::string key = digest({"compiler trial", device.identity, join(options, " "), text});
    std::optional<std::string> objection = runtime.cache().load(key);
    if (!objection) {
        const std::filesystem::path command = find_analyzer().parent_path() / "chorus";
        if (file_stamp(command).empty())
            fail("its compiler cannot be tried, because {} is missing", command.string());
        std::string request;
        nlohmann::json::to_msgpack({{"devices", runtime.options().devices},
                                    {"identity", device.identity},
                                    {"text", text},
                                    {"options", options}},
                                   request);
        try {
            const std::string output =
                run_filter(command, request, trial_time_limit,
                           std::array<std::string, 2>{"doctor", std::string(try_build_flag)}, stop);
            const std::size_t mark = output.rfind(outcome_mark);
            if (mark == std::string::npos) fail("the trial of its compiler gave no answer");
            objection = output.substr(mark + outcome_mark.size());
        } catch (const CrashError& error) {
            objection =
                fmt::format("its compiler did not survive a trial in a child process ({})", error.what());
        }
        runtime.cache().store(key, *objection);
    }
    if (!objection->empty()) throw Error(*objection);
}

std::string run_compiler_trial(std::string_view request) {
    const auto trial = nlohmann::json::from_msgpack(request);
    const std::vector<PhysicalDevice> devices = enumerate_devices({.devices = trial.at("devices")});
    const auto device =
        std::ranges::find(devices, trial.at("identity").get<std::string>(), &PhysicalDevice::identity);
    if (device == devices.end()) fail("the device to try is not there");
    try {
        device->open()->compile_fully(trial.at("text"), trial.at("options"));
        return std::string(outcome_mark);
    } catch (const BuildError& error) {
        return std::string(outcome_mark) + error.what();
    }
}

}  // namespace chorus::detail
