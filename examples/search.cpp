/// A long job: finds the lowest number whose hash starts as a challenge does. It can be stopped, and goes on
/// from its checkpoint.
#include "support/example.hpp"
#include "support/interrupt.hpp"

namespace {

constexpr std::uint64_t challenge = 0x243F6A8885A308D3;  // the first bits of pi after the point
constexpr std::uint32_t rounds = 4;

const std::stop_token& interrupted() {
    static const std::stop_token token = example::stop_on_interrupt();
    return token;
}

void search(const chorus::Runtime& runtime, const example::Arguments& arguments) {
    const std::uint64_t from = arguments.flag_number("--from", UINT64_MAX - 1, 0).value_or(1);
    const std::uint64_t to = arguments.flag_number("--to", UINT64_MAX - 1, 0).value_or(UINT64_MAX - 1);
    const auto bits = static_cast<std::uint32_t>(arguments.flag_number("--bits", 64).value_or(28));
    if (from > to) throw std::runtime_error("--from is beyond --to");

    const chorus::LongJob job(runtime.build_file(example::kernel_file("search.cl")).kernel("search"), from,
                              to + 1,
                              {.stop = interrupted(),
                               .progress = chorus::progress_bar,
                               .checkpoint = arguments.flag("--checkpoint").value_or("")});
    const chorus::SearchResult result = job.search(challenge, bits, rounds);

    if (result.resumed_at > from && runtime.rank() == 0)
        fmt::print(stderr, "Went on from {}.\n", result.resumed_at);
    if (!result.finished) {
        if (runtime.rank() == 0) fmt::print(stderr, "Stopped, with no hit below {}.\n", result.next);
        ::_exit(example::interrupted_status);  // closing a card takes longer than anyone should wait now
    }
    fmt::print("{}\n", result.hit ? std::to_string(*result.hit) : "none");
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write the answer");
}

}  // namespace

int main(int argc, char** argv) {
    interrupted();  // before any thread starts
    return example::run(argc, argv, {"--from A", "--to B", "--bits N", "--checkpoint FILE"}, search, stderr);
}
