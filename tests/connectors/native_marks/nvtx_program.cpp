// Marks made with NVIDIA's own headers. It is built as a program and as a library.
#include <atomic>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include <nvtx3/nvToolsExtPayload.h>
#include <nvtx3/nvtx3.hpp>

struct solver {
    static constexpr char const *name{"solver"};
};
struct mesh {
    static constexpr wchar_t const *name{L"mesh"};
};

static void payloads() {
    nvtxDomainHandle_t domain = nvtx3::domain::get<solver>();
    struct message {
        int bytes;
        const char *text;
    } sent = {8, "in a payload"};
    nvtxPayloadSchemaEntry_t entries[2] = {};
    entries[0].type = NVTX_PAYLOAD_ENTRY_TYPE_INT;
    entries[1].type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING;
    entries[1].flags = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE;
    entries[1].offset = offsetof(message, text);
    nvtxPayloadSchemaAttr_t schema = {};
    schema.fieldMask =
        NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES;
    schema.entries = entries;
    schema.numEntries = 2;
    nvtxPayloadData_t data = {nvtxPayloadSchemaRegister(domain, &schema), sizeof sent, &sent};
    nvtxRangePushPayload(domain, &data, 1);
    nvtxDomainRangePop(domain);

    // As NCCL does it: a plain push, and a pop that brings the payload.
    nvtxDomainRangePushEx(domain, nvtx3::event_attributes{"init"}.get());
    nvtxRangePopPayload(domain, &data, 1);

    nvtxPayloadData_t text = {NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, 6, "inline, and no more"};
    nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, &text, 1), nullptr, 0);
    nvtxMarkPayload(domain, &text, 1);
}

extern "C" {

int push(const char *name) {
    return nvtxRangePushA(name);
}

int pop() {
    return nvtxRangePop();
}

void end(uint64_t id) {
    nvtxRangeEnd(id);
}

void solve() {
    NVTX3_FUNC_RANGE_IN(solver); // a registered string
    int pushed = nvtxRangePushW(L"wide \u00e9\u20ac\U0001F600");
    nvtxMarkW(L"half");
    printf("%d %d\n", pushed, nvtxRangePop());
    fflush(stdout);
    for (int i = 0; i < 300; i++) {
        std::string number = std::to_string(i);
        nvtx3::scoped_range forward{"aten::mm, seq = " + number + ", op_id = " + number};
        nvtx3::scoped_range inner{"aten::empty, op_id = " + number + ", sizes = [[2, 2]]"};
    }
    for (std::string number : {"7", "7290"})
        nvtx3::scoped_range xla{"XlaPass:#name=dce,module=f,program_id=" + number + "#"};
    {
        nvtx3::scoped_range kept{"a, seq = b"};
    }
    {
        nvtx3::scoped_range_in<mesh> wide{nvtx3::registered_string_in<mesh>{L"refine"}};
    }
    nvtxRangeId_t io = nvtxRangeStartA("io");
    std::thread([io] {
        nvtx3::scoped_range worker{"worker"};
        nvtxRangeEnd(io);
    }).join();
    payloads();
}

// The domains have a stack each, so the first pop is of the outer range.
void overlap() {
    nvtxDomainRangePushEx(nvtx3::domain::get<mesh>(), nvtx3::event_attributes{"first"}.get());
    nvtxRangePushA("second");
    nvtxDomainRangePop(nvtxDomainCreateA("mesh"));
    {
        nvtx3::scoped_range third{"third"};
    }
    nvtxRangePop();
}

// Returns once a thread is marking, which it does until the process is gone.
void mark_for_ever() {
    static std::atomic<bool> has_marked;
    std::thread([] {
        for (;; has_marked = true, usleep(20)) {
            nvtx3::scoped_range_in<mesh> range{nvtx3::registered_string_in<mesh>{"busy"}};
            nvtxRangeEnd(nvtxRangeStartA("brief"));
        }
    }).detach();
    while (!has_marked)
        usleep(100);
}

void wait_for_thread() {
    std::thread([] { nvtx3::scoped_range range{"no GIL"}; }).join();
}
}

int main(int count, char **arguments) {
    if (count == 1) {
        solve();
        return 0;
    }
    atexit([] { nvtx3::scoped_range late{"after the tools"}; });
    std::thread racers[4]; // whichever is first starts the tools, and the others must wait
    for (auto &each : racers)
        each = std::thread([] { nvtx3::scoped_range range{"racer"}; });
    for (auto &each : racers)
        each.join();
    mark_for_ever();
    nvtx3::scoped_range around{"around"};
    for (int i = atoi(arguments[1]); i--; wait(nullptr)) {
        if (!fork()) {
            {
                nvtx3::scoped_range_in<mesh> child{nvtx3::registered_string_in<mesh>{"child"}};
            }
            _exit(0);
        }
    }
}
