/// chorus-analyze reads one request on standard input, and writes its analysis to standard output.
/// It is a process of its own because two versions of LLVM in one process, its and a driver's, can crash.
#include "analyzer/answer.hpp"
#include "analyzer/outline.hpp"
#include "analyzer/preprocess.hpp"
#include "analyzer/rewrite.hpp"

#include <unistd.h>

#include <iostream>
#include <iterator>

int main(int argc, char** /*argv*/) {
    if (argc > 1 || ::isatty(STDIN_FILENO) != 0) {
        std::cerr << "chorus-analyze is started by the Chorus library, and is of no use by hand.\n";
        return 2;
    }
    try {
        const auto request =
            chorus::decode_request(std::string(std::istreambuf_iterator<char>(std::cin), {}));
        chorus::Analysis analysis;
        chorus::analyzer::preprocess(request, analysis);
        using enum chorus::AnalysisRequest::Task;
        if (request.task == join_and_analyze && !chorus::analyzer::join_units(analysis.original))
            analysis.declined =
                "a pragma or an overload in one of its linked units would also act on another";
        if (request.task != only_preprocess && analysis.questions.empty() && analysis.declined.empty() &&
            analysis.preprocessor_errors.empty())
            chorus::analyzer::rewrite(request, analysis);
        chorus::analyzer::answer_and_exit(analysis);
    } catch (const std::exception& error) {
        std::cerr << "chorus-analyze: " << error.what() << '\n';
        return 1;
    }
}
