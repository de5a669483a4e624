/// Implements Network on MPI 3. This is the only code that links MPI.
#include "cluster/network.hpp"

#include <chorus/export.hpp>

#include <mpi.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <future>
#include <list>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace chorus::cluster {
namespace {

void check(int status) {
    if (status == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING + 1> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    throw std::runtime_error(std::string("MPI failed: ") + text.data());
}

int as_int(std::uint64_t number) {
    return static_cast<int>(number);
}

bool says_yes(int (*question)(int*)) {
    int answer = 0;
    check(question(&answer));
    return answer != 0;
}

/// The program's MPI library overrides the one that this module links. Open MPI and MPICH differ in ABI.
void check_mpi_implementation() {
    std::vector<char> version(65536);  // enough for either implementation
    int length = 0;
    MPI_Get_library_version(version.data(), &length);
    const bool is_open_mpi = std::string_view(version.data()).starts_with("Open MPI");
#ifdef OPEN_MPI
    const bool was_open_mpi = true;
#else
    const bool was_open_mpi = false;
#endif
    if (is_open_mpi != was_open_mpi)
        throw std::runtime_error(
            "the program uses another MPI than Chorus was built for. Build Chorus with the program's");
}

/// MPI must end on the thread that started it. The thread that first joins a cluster may be gone by then, and
/// any other may be the one that exits, so a thread of Chorus's own does both and sleeps in between.
class MainThread {
public:
    MainThread()
        : thread_([this] {
              int provided = 0;
              const int status = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
              sigset_t all;
              sigfillset(&all);
              pthread_sigmask(SIG_BLOCK, &all, nullptr);
              started_.set_value(status);
              exit_.wait();
              int finalized = 0;
              if (status == MPI_SUCCESS && MPI_Finalized(&finalized) == MPI_SUCCESS && finalized == 0)
                  MPI_Finalize();
          }) {}

    void wait_for_start() { check(status_.get()); }

    void finalize() {
        if (::getpid() != process_) return;  // a forked child has no such thread
        exiting_.set_value();
        thread_.join();
    }

private:
    const pid_t process_ = ::getpid();
    std::promise<int> started_;
    std::future<int> status_ = started_.get_future();
    std::promise<void> exiting_;
    std::future<void> exit_ = exiting_.get_future();
    std::thread thread_;
};

void start_mpi() {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    check_mpi_implementation();
    if (says_yes(MPI_Finalized)) throw std::runtime_error("MPI_Finalize has been called");
    if (says_yes(MPI_Initialized)) return;
    static MainThread* main_thread = nullptr;  // leaked: it is used during static destruction
    main_thread = new MainThread;
    main_thread->wait_for_start();
    static_cast<void>(std::atexit([] { main_thread->finalize(); }));
}

/// Byte ranges by peer, as MPI's counts and displacements.
struct Layout {
    std::vector<int> sizes;
    std::vector<int> starts;

    explicit Layout(std::span<const ByteRange> ranges) {
        for (const ByteRange range : ranges) {
            sizes.push_back(as_int(range.size()));
            starts.push_back(range.empty() ? 0 : as_int(range.begin));
        }
    }
};

/// An MPI_Op gets no user data, so the combining function travels as an attribute of the datatype.
class Reduction {
public:
    Reduction(Bytes element, Network::Combine combine) : element_(element), combine_(std::move(combine)) {
        check(MPI_Type_contiguous(as_int(element), MPI_BYTE, &type));
        check(MPI_Type_commit(&type));
        check(MPI_Type_set_attr(type, key(), this));
        check(MPI_Op_create(apply, 1, &op));
    }
    Reduction(const Reduction&) = delete;
    Reduction& operator=(const Reduction&) = delete;
    ~Reduction() {
        MPI_Op_free(&op);
        MPI_Type_free(&type);
    }

    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Op op = MPI_OP_NULL;

private:
    static int key() {
        static const int created = [] {
            int number = MPI_KEYVAL_INVALID;
            check(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &number, nullptr));
            return number;
        }();
        return created;
    }

    // NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature
    static void apply(void* from, void* into, int* count, MPI_Datatype* type) {
        const Reduction* reduction = nullptr;
        int found = 0;
        MPI_Type_get_attr(*type, key(), &reduction, &found);
        reduction->combine_(static_cast<std::byte*>(into), static_cast<const std::byte*>(from),
                            static_cast<std::size_t>(*count) * reduction->element_);
    }

    Bytes element_;
    Network::Combine combine_;
};

class MpiNetwork final : public Network {
public:
    explicit MpiNetwork(const Settings& settings) : before_finalize_(settings.before_finalize) {
        start_mpi();
        MPI_Comm given = settings.communicator ? MPI_Comm_f2c(*settings.communicator) : MPI_COMM_WORLD;
        int is_inter = 0;
        if (given == MPI_COMM_NULL || given == MPI_Comm{} ||
            MPI_Comm_test_inter(given, &is_inter) != MPI_SUCCESS || is_inter != 0)
            throw std::runtime_error("the communicator is not one of this process's own groups");
        for (MPI_Comm* own : {&data_, &control_}) {
            check(MPI_Comm_dup(given, own));
            check(MPI_Comm_set_errhandler(*own, MPI_ERRORS_RETURN));
        }
        check(MPI_Comm_rank(data_, &rank_));
        check(MPI_Comm_size(data_, &ranks_));
        // MPI_Finalize starts by deleting MPI_COMM_SELF's attributes, so `finalizing` can still use MPI.
        check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finalizing, &key_, nullptr));
        check(MPI_Comm_set_attr(MPI_COMM_SELF, key_, this));
    }
    MpiNetwork(const MpiNetwork&) = delete;
    MpiNetwork& operator=(const MpiNetwork&) = delete;
    ~MpiNetwork() override {
        before_finalize_ = nullptr;
        if (data_ == MPI_COMM_NULL) return;
        MPI_Comm_delete_attr(MPI_COMM_SELF, key_);
        MPI_Comm_free_keyval(&key_);
    }

    Rank rank() const override { return static_cast<Rank>(rank_); }
    Rank ranks() const override { return static_cast<Rank>(ranks_); }

    std::vector<ControlMessage> ask_node(const std::string& own) override {
        MPI_Comm node = MPI_COMM_NULL;
        check(MPI_Comm_split_type(control_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &node));
        int count = 0;
        check(MPI_Comm_size(node, &count));
        const std::array header{rank_, as_int(own.size())};
        std::vector<std::array<int, 2>> headers(static_cast<std::size_t>(count));
        check(MPI_Allgather(header.data(), 2, MPI_INT, headers.data(), 2, MPI_INT, node));
        std::vector<ControlMessage> answers;
        for (const auto& [rank, size] : headers) {
            std::string text = rank == rank_ ? own : std::string(static_cast<std::size_t>(size), ' ');
            check(MPI_Bcast(text.data(), size, MPI_BYTE, as_int(answers.size()), node));
            answers.push_back({static_cast<Rank>(rank), 0, std::move(text)});
        }
        check(MPI_Comm_free(&node));
        return answers;
    }

    void send(Rank to, unsigned tag, std::span<const std::byte> bytes) override {
        check(MPI_Isend(bytes.data(), as_int(bytes.size()), MPI_BYTE, as_int(to), as_int(tag), data_,
                        next_request()));
    }

    void receive(Rank from, unsigned tag, std::span<std::byte> bytes) override {
        check(MPI_Irecv(bytes.data(), as_int(bytes.size()), MPI_BYTE, as_int(from), as_int(tag), data_,
                        next_request()));
    }

    void gather(std::byte* memory, std::span<const ByteRange> parts) override {
        const Layout& layout = layouts_.emplace_back(parts);
        check(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, memory, layout.sizes.data(), layout.starts.data(),
                              MPI_BYTE, data_, next_request()));
    }

    void all_to_all(const std::byte* out, std::span<const ByteRange> sent, std::byte* in,
                    std::span<const ByteRange> received) override {
        const Layout& from = layouts_.emplace_back(sent);
        const Layout& to = layouts_.emplace_back(received);
        check(MPI_Ialltoallv(out, from.sizes.data(), from.starts.data(), MPI_BYTE, in, to.sizes.data(),
                             to.starts.data(), MPI_BYTE, data_, next_request()));
    }

    void reduce(std::span<std::byte> values, Bytes element, const Combine& combine) override {
        const Reduction& reduction = reductions_.emplace_back(element, combine);
        check(MPI_Iallreduce(MPI_IN_PLACE, values.data(), as_int(values.size() / element), reduction.type,
                             reduction.op, data_, next_request()));
    }

    void share(std::span<const std::byte> own, std::byte* all) override {
        check(MPI_Iallgather(own.data(), as_int(own.size()), MPI_BYTE, all, as_int(own.size()), MPI_BYTE,
                             control_, next_request()));
    }

    bool is_done() override {
        int done = 0;
        check(MPI_Testall(as_int(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE));
        if (done == 0) return false;
        requests_.clear();
        layouts_.clear();
        reductions_.clear();
        return true;
    }

    void post(Rank to, unsigned topic, std::string text) override {
        all_messages_are_fetched();
        auto& [request, kept] = posted_.emplace_back(MPI_REQUEST_NULL, std::move(text));
        check(MPI_Issend(kept.data(), as_int(kept.size()), MPI_BYTE, as_int(to), as_int(topic), control_,
                         &request));
    }

    std::optional<ControlMessage> fetch() override {
        int found = 0;
        MPI_Message matched = MPI_MESSAGE_NULL;
        MPI_Status status{};
        check(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, control_, &found, &matched, &status));
        if (found == 0) return std::nullopt;
        int size = 0;
        check(MPI_Get_count(&status, MPI_BYTE, &size));
        ControlMessage message{static_cast<Rank>(status.MPI_SOURCE), static_cast<unsigned>(status.MPI_TAG),
                               std::string(static_cast<std::size_t>(size), ' ')};
        check(MPI_Mrecv(message.text.data(), size, MPI_BYTE, &matched, MPI_STATUS_IGNORE));
        return message;
    }

    bool all_messages_are_fetched() override {
        for (int done = 1; !posted_.empty() && done != 0;) {
            check(MPI_Test(&posted_.front().first, &done, MPI_STATUS_IGNORE));
            if (done != 0) posted_.pop_front();
        }
        return posted_.empty();
    }

    [[noreturn]] void abort(int status) override {
        MPI_Abort(MPI_COMM_WORLD, status);
        std::_Exit(status);
    }

private:
    static int finalizing(MPI_Comm /*self*/, int /*key*/, void* value, void* /*state*/) {
        MpiNetwork& network = *static_cast<MpiNetwork*>(value);
        if (network.before_finalize_) network.before_finalize_();
        MPI_Comm_free(&network.control_);
        return MPI_Comm_free(&network.data_);
    }

    MPI_Request* next_request() { return &requests_.emplace_back(MPI_REQUEST_NULL); }

    std::function<void()> before_finalize_;
    MPI_Comm data_ = MPI_COMM_NULL;
    MPI_Comm control_ = MPI_COMM_NULL;  ///< For messages and for `share`.
    int rank_ = 0;
    int ranks_ = 1;
    int key_ = MPI_KEYVAL_INVALID;

    std::vector<MPI_Request> requests_;
    std::list<Layout> layouts_;  ///< These two last as long as the requests.
    std::list<Reduction> reductions_;
    std::list<std::pair<MPI_Request, std::string>> posted_;
};

}  // namespace
}  // namespace chorus::cluster

extern "C" CHORUS_API chorus::cluster::Network* chorus_connect_1(
    const chorus::cluster::Network::Settings& settings) {
    return new chorus::cluster::MpiNetwork(settings);
}
