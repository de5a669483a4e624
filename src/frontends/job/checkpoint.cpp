#include "frontends/job/checkpoint.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"

#include <fmt/format.h>

#include <array>

namespace chorus::detail {
namespace {

constexpr unsigned checkpoint_version = 1;
constexpr std::array<std::string_view, 6> keys{"chorus-checkpoint ", "job ", "ids ", "next ", "values ",
                                               "checksum "};
enum Field : std::uint8_t { version_field, job_field, ids_field, next_field, values_field, checksum_field };

template <class Text>
std::string checksum_of(const std::array<Text, keys.size()>& fields) {
    return digest({fields[version_field], fields[job_field], fields[ids_field], fields[next_field],
                   fields[values_field]});
}

std::optional<std::vector<std::byte>> from_hexadecimal(std::string_view text) {
    std::vector<std::byte> bytes;
    for (; text.size() >= 2; text.remove_prefix(2)) {
        std::uint8_t value = 0;
        if (std::from_chars(text.data(), text.data() + 2, value, 16).ptr != text.data() + 2)
            return std::nullopt;
        bytes.push_back(std::byte{value});
    }
    return text.empty() ? std::optional(bytes) : std::nullopt;
}

}  // namespace

Checkpoint::Checkpoint(std::filesystem::path file, std::string job, std::uint64_t begin, std::uint64_t end,
                       Bytes tally_size)
    : file_(std::move(file)),
      job_(std::move(job)),
      ids_(fmt::format("{} {}", begin, end)),
      range_{begin, end},
      tally_size_(tally_size) {}

void Checkpoint::refuse(std::string_view why) const {
    fail("cannot go on from {}: {}. It is left as it is; name another file to start afresh", file_.string(),
         why);
}

std::optional<JobState> Checkpoint::load() const {
    std::error_code error;
    const auto type = std::filesystem::status(file_, error).type();
    if (type == std::filesystem::file_type::not_found) return std::nullopt;
    if (type != std::filesystem::file_type::regular)
        refuse(error ? error.message() : "it is not a plain file");

    const std::string text = read_file(file_, 2 * largest_tally + kibibyte);
    if (is_utf16(text)) refuse("it is in UTF-16, and must be saved as UTF-8");
    const std::vector<std::string_view> lines = split(trim(without_byte_order_mark(text)), '\n');
    if (!lines.front().starts_with(keys[version_field])) refuse("it is not a checkpoint");
    const auto version = parse_number<unsigned>(lines.front().substr(keys[version_field].size()));
    if (version > checkpoint_version)
        refuse(fmt::format("it has version {}, from a later release of Chorus", *version));

    std::array<std::string_view, keys.size()> fields;
    for (std::size_t index = 0; index < keys.size(); ++index) {
        if (lines.size() != keys.size() || !lines[index].starts_with(keys[index])) refuse("it is damaged");
        fields[index] = lines[index].substr(keys[index].size());
    }
    if (fields[checksum_field] != checksum_of(fields)) refuse("it is damaged");
    if (fields[ids_field] != ids_)
        refuse(fmt::format("it belongs to a job over other ids ({}, not {})", fields[ids_field], ids_));
    if (fields[job_field] != job_) refuse("it belongs to a job with another kernel or other arguments");

    const auto next = parse_number<std::uint64_t>(fields[next_field]);
    auto values = from_hexadecimal(fields[values_field]);
    if (!next || *next < range_.begin || *next > range_.end || !values || values->size() != tally_size_)
        refuse("it is damaged");
    return JobState{*next, std::move(*values)};
}

void Checkpoint::save(const JobState& state) const {
    std::array<std::string, keys.size()> fields{std::to_string(checkpoint_version), job_, ids_,
                                                std::to_string(state.next)};
    for (const std::byte value : state.values)
        fmt::format_to(std::back_inserter(fields[values_field]), "{:02x}", std::to_integer<unsigned>(value));
    fields[checksum_field] = checksum_of(fields);
    std::string text;
    for (std::size_t index = 0; index < keys.size(); ++index)
        text += fmt::format("{}{}\n", keys[index], fields[index]);
    replace_file_durably(file_, text);
}

}  // namespace chorus::detail
