/// Drivers do not survive `fork`: the child has their locks and queues but none of their threads.
#pragma once

#include <memory>

namespace chorus {

/// Call before a driver is loaded.
void watch_for_forks();

/// Whether this process was forked from one that had called `watch_for_forks`.
bool is_forked_child();
void refuse_in_forked_child();

/// Like `make_shared`, but a forked child never destroys the object, since that would wait for ever.
template <class T, class... Arguments>
std::shared_ptr<T> make_for_this_process(Arguments&&... arguments) {
    return {new T(std::forward<Arguments>(arguments)...), [](T* object) {
                if (!is_forked_child()) delete object;
            }};
}

}  // namespace chorus
