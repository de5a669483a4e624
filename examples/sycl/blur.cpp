/// One SYCL blur, shared between two queues. threads.hpp does the same by hand.
#include "sycl/threads.hpp"

#include <chorus/sycl.hpp>

#include <iostream>

namespace {

using example::Pixel;

void blur_picture(const chorus::Options& options, const std::vector<std::string>& files) {
    const example::Picture picture =
        files.empty() ? example::test_card(1920, 1080) : example::load_png(files[0]);
    const example::Gaussian blur(picture.width, picture.height);
    const std::vector<sycl::queue> queues = example::two_queues();

    const chorus::SyclRuntime runtime(queues, options);
    const chorus::Buffer<Pixel> in(runtime, picture.pixels);
    const chorus::Buffer<Pixel> out(runtime, in.size());
    const chorus::Footprint row = chorus::rows(blur.range()[1]);
    runtime.parallel_for("blur", blur.range(), reads(in, row.halo(example::blur_radius)),
                         overwrites(out, row), blur);

    std::vector<Pixel> expected(in.size());
    for (const std::vector<sycl::queue>& plain : {std::vector{queues.front()}, queues}) {
        example::BlurByThreads(plain, blur, options.zero_copy)(picture.pixels.data(), expected.data());
        example::check_blur(out.read(), expected, picture.width);
    }
    const std::string output = files.size() > 1 ? files[1] : "blurred.png";
    example::save_png(output, picture.width, picture.height, out.read());
    std::cout << "Checked each pixel against one queue and against two threads, and wrote " << output << '\n';
    for (std::size_t device = 0; device < queues.size(); ++device)
        std::cout << runtime.work()[device].work_items << " pixels on " << runtime.devices()[device].name
                  << '\n';
}

}  // namespace

int main(int argc, char** argv) {
    try {
        const auto options = chorus::Options::from_command_line(argc, argv);
        if (argc > 3 || (argc > 1 && argv[1][0] == '-'))
            throw std::runtime_error("the arguments are [IN.png [OUT.png]] and these options:\n" +
                                     chorus::Options::help());
        blur_picture(options, {argv + 1, argv + argc});
    } catch (const std::exception& error) {
        std::cerr << "chorus-example-sycl-blur: " << error.what() << '\n';
        return 1;
    }
}
