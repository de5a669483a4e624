#include "runtime/run_stats.hpp"

#include "base/descriptor.hpp"
#include "base/error.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <algorithm>
#include <cstring>

namespace chorus {
namespace {

constexpr std::string_view sheet_prefix = "figures-";

/// Pages that are never touched take no room, in memory or on disk.
std::shared_ptr<Figures::Sheet> map_sheet(int protection, int flags, int file) {
    void* const memory = ::mmap(nullptr, sizeof(Figures::Sheet), protection, flags, file, 0);
    if (memory == MAP_FAILED) return nullptr;
    return {static_cast<Figures::Sheet*>(memory),
            [](Figures::Sheet* sheet) { ::munmap(sheet, sizeof *sheet); }};
}

void set_text(Figures::Text& text, std::string_view value) {
    text[value.copy(text.data(), text.size() - 1)] = '\0';
}

}  // namespace

void Figures::Kernel::count(std::span<const DeviceWork> work) {
    ++launches;
    if (std::ranges::count_if(work, [](const DeviceWork& share) { return share.work_items > 0; }) > 1)
        ++split_launches;
}

void Figures::open(const std::optional<std::string>& folder, std::span<const DeviceInfo> devices) {
    if (devices.size() > most_devices)
        fail("{} devices are over the limit of {}", devices.size(), most_devices);
    if (folder) {
        std::string path = fmt::format("{}/{}XXXXXX", *folder, sheet_prefix);
        const Descriptor file(::mkostemp(path.data(), O_CLOEXEC));
        if (file && ::ftruncate(file.get(), sizeof(Sheet)) == 0)
            sheet_ = map_sheet(PROT_READ | PROT_WRITE, MAP_SHARED, file.get());
    }
    if (!sheet_) sheet_ = map_sheet(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (!sheet_) throw std::bad_alloc();
    for (const DeviceInfo& device : devices)
        set_text(sheet_->device_names[sheet_->device_count++], device.name);
    sheet_->size = sizeof(Sheet);
}

Figures::Kernel& Figures::kernel(const LaunchSpec& spec) {
    const std::lock_guard lock(mutex_);
    Kernel*& entry = kernels_[spec.name];
    if (entry == nullptr) {
        const bool is_last = sheet_->kernel_count + 1 >= most_kernels;
        entry = &sheet_->kernels[std::min(sheet_->kernel_count, most_kernels - 1)];
        set_text(entry->name, is_last ? "(all others)" : spec.name);
        sheet_->kernel_count = std::min(sheet_->kernel_count + 1, most_kernels);
    }
    const auto gravity = static_cast<std::uint8_t>(
        spec.footprint->shape.slices() == 1 ? 0 : 1 + static_cast<int>(spec.strategy));
    if (gravity >= entry->gravity) {
        entry->gravity = gravity;
        entry->strategy = spec.strategy;
        set_text(entry->reason, spec.why_whole());
    }
    return *entry;
}

void Figures::note_failed_verification() {
    const std::lock_guard lock(mutex_);
    ++sheet_->failed_verifications;
}

std::vector<std::shared_ptr<const Figures::Sheet>> Figures::read_all(const std::filesystem::path& folder) {
    std::vector<std::shared_ptr<const Sheet>> sheets;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
        if (!entry.path().filename().string().starts_with(sheet_prefix) ||
            entry.file_size(ignored) != sizeof(Sheet))
            continue;
        const Descriptor file(::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
        const auto sheet = map_sheet(PROT_READ, MAP_SHARED, file.get());
        if (sheet && sheet->size == sizeof(Sheet) && sheet->device_count <= most_devices &&
            sheet->kernel_count <= most_kernels)
            sheets.push_back(sheet);
    }
    return sheets;
}

std::string Figures::text_of(const Text& text) {
    return {text.data(), ::strnlen(text.data(), text.size())};
}

}  // namespace chorus
