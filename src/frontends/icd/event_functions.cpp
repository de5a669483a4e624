#include "frontends/icd/event.hpp"

namespace chorus::icd {
namespace {

cl_event create_user_event(cl_context context) {
    return std::make_shared<Event>(Context::shared(context))->add_ref();
}

void set_user_event_status(cl_event handle, cl_int status) {
    const auto event = Event::shared(handle);
    require(event->type == CL_COMMAND_USER, CL_INVALID_EVENT);
    require(status <= CL_COMPLETE, CL_INVALID_VALUE);
    event->set_status(status);
}

void set_event_callback(cl_event handle, cl_int when, Event::Callback function, void* data) {
    const auto event = Event::shared(handle);
    require(function != nullptr && when >= CL_COMPLETE && when <= CL_SUBMITTED, CL_INVALID_VALUE);
    event->add_callback(when, function, data);
}

void wait_for_events(cl_uint count, const cl_event* handles) {
    require(count > 0 && handles != nullptr, CL_INVALID_VALUE);
    std::vector<std::shared_ptr<EventNode>> events;
    for (cl_event handle : std::span(handles, count)) {
        events.push_back(Event::shared(handle));
        require(Event::from(handle).context == Event::from(*handles).context, CL_INVALID_CONTEXT);
    }
    Event::wait(events);
    for (const auto& event : events)
        require(!event->has_failed(), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
}

Info event_info(cl_event handle, cl_event_info what) {
    const Event& event = Event::from(handle);
    switch (what) {
        case CL_EVENT_COMMAND_QUEUE:
            return event.queue ? event.queue->handle() : nullptr;
        case CL_EVENT_CONTEXT:
            return event.context->handle();
        case CL_EVENT_COMMAND_TYPE:
            return event.type;
        case CL_EVENT_COMMAND_EXECUTION_STATUS:
            return event.status();
        case CL_EVENT_REFERENCE_COUNT:
            return event.references();
        default:
            refuse(CL_INVALID_VALUE);
    }
}

Info profiling_info(cl_event handle, cl_profiling_info what) {
    const Event& event = Event::from(handle);
    require(event.queue && event.queue->profiles() && event.status() == CL_COMPLETE,
            CL_PROFILING_INFO_NOT_AVAILABLE);
    switch (what) {
        case CL_PROFILING_COMMAND_QUEUED:
            return event.times().queued;
        case CL_PROFILING_COMMAND_SUBMIT:
            return event.times().submitted;
        case CL_PROFILING_COMMAND_START:
            return event.times().started;
        case CL_PROFILING_COMMAND_END:
        case CL_PROFILING_COMMAND_COMPLETE:
            return event.times().ended;
        default:
            refuse(CL_INVALID_VALUE);
    }
}

}  // namespace

void add_event_functions(cl_icd_dispatch& table) {
    table.clCreateUserEvent = entry<create_user_event>;
    table.clSetUserEventStatus = entry<set_user_event_status>;
    table.clSetEventCallback = entry<set_event_callback>;
    table.clWaitForEvents = entry<wait_for_events>;
    table.clGetEventInfo = entry<event_info>;
    table.clGetEventProfilingInfo = entry<profiling_info>;
    table.clRetainEvent = entry<Event::retain>;
    table.clReleaseEvent = entry<Event::release>;
}

}  // namespace chorus::icd
