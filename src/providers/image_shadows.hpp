/// Blocks are plain bytes, but a card keeps images in a layout of its own. So each image argument has a
/// shadow: a driver's image that gets any pixels that it lacks from the block before a kernel, and copies the
/// written ones back afterwards. This table knows which pixels each shadow has.
#pragma once

#include "base/overloaded.hpp"
#include "core/tuning.hpp"
#include "providers/command.hpp"

#include <map>

namespace chorus {

/// An image argument of one kernel call.
struct ImageUse {
    Slot slot;
    Binding binding;
    Bytes origin;  ///< Of the image in its buffer.
    ImageLayout layout;
    Touched touched;
    bool is_cropped =
        false;  ///< Its shadow covers only the block's window, and a whole one may exist beside it.

    ImageUse(const command::Run& run, const Operand& operand)
        : slot(*operand.slot),
          binding(run.bindings[slot]),
          origin(operand.range.begin),
          layout(*operand.image),
          touched(run.footprint->touched(slot, run.slices)) {}

    /// A box of pixels. In the block, its rows and planes lie as far apart as the image's do.
    struct Region {
        Bytes offset;  ///< In the block.
        Sizes first;
        Sizes size;
    };

    /// The pixels among these bytes of the buffer, in few boxes.
    std::vector<Region> regions_of(const ByteSet& bytes) const;

    /// Whether the region's bytes follow each other in the block.
    bool is_packed(const Region& region) const {
        const auto [width, height, depth] = region.size;
        return (height * depth == 1 || width == layout.size[0]) && (depth == 1 || height == layout.size[1]);
    }
};

template <class Shadow>
class ImageShadows {
public:
    /// Calls `make` if the image has no shadow yet.
    template <class Make>
    Shadow& find(const ImageUse& use, Make make) {
        auto& of_block = entries_[use.binding.block];
        const auto found = of_block.find(key_of(use));
        return (found != of_block.end() ? found : of_block.emplace(key_of(use), Entry{make()}).first)
            ->second.shadow;
    }

    /// The needed bytes that the shadow lacks. The caller must copy them there.
    ByteSet take_stale(const ImageUse& use) {
        ByteSet& fresh = entries_.at(use.binding.block).at(key_of(use)).fresh;
        ByteSet stale = use.touched.needed - fresh;
        fresh.add(stale);
        return stale;
    }

    /// Call when the shadow's written pixels have been copied back, which outdates the block's other shadows.
    void written_back(const ImageUse& use) {
        for (auto& [key, entry] : entries_.at(use.binding.block)) {
            if (key == key_of(use)) entry.fresh.add(use.touched.written);
            if (key != key_of(use)) entry.fresh = {};
        }
    }

    /// Call after each command.
    void note(const Command& command) {
        if (entries_.empty()) return;
        std::visit(Overloaded{
                       [&](const command::Release& c) { entries_.erase(c.block); },
                       [&](const command::Upload& c) { outdate(c.block, landing(c.offset, c.size, c.rows)); },
                       [&](const command::Copy& c) { outdate(c.to, landing(c.to_offset, c.size, c.rows)); },
                       [&](const command::Fill& c) { outdate(c.block); },
                       [&](const command::Run& c) {
                           c.for_each([&](const command::Run& call) {
                               for (const Operand& operand : call.operands) {
                                   if (operand.slot && !operand.image &&
                                       !call.footprint->written_hull(*operand.slot).empty())
                                       outdate(call.bindings[*operand.slot].block);
                               }
                           });
                       },
                       [](const auto&) {},
                   },
                   command.action);
    }

    /// The block's bytes have changed, or else only those in `changed`.
    void outdate(BlockId block, const std::optional<Box>& changed = std::nullopt) {
        const auto found = entries_.find(block);
        if (found == entries_.end()) return;
        if (found->second.size() > tuning::most_images_per_block) found->second.clear();
        for (auto& [key, entry] : found->second)
            entry.fresh = changed
                              ? entry.fresh - ByteSet(changed->at(changed->first.begin + std::get<0>(key)))
                              : ByteSet();
    }

private:
    static Box landing(Bytes offset, Bytes size, const command::Rows& rows) {
        return {{offset, offset + size / rows.count}, rows.count, rows.to_pitch};
    }

    struct Entry {
        Shadow shadow;
        ByteSet fresh{};  ///< The buffer's bytes that are up to date in the shadow.
    };

    /// A block is reused for other buffers, so its base offset can change.
    using Key = std::tuple<Bytes, Bytes, ImageLayout, bool>;
    static Key key_of(const ImageUse& use) {
        return {use.binding.base_offset, use.origin, use.layout, use.is_cropped};
    }

    std::map<BlockId, std::map<Key, Entry>> entries_;
};

}  // namespace chorus
