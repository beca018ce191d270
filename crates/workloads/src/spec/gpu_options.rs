//! Reading how a task's jobs reach the GPU, and refusing what its kind cannot do.

use model::facts::DeviceId;
use settings::Keys;

use crate::gpu::{Launch, Options, Priority, StreamChoice, Wait};
use crate::kinds::Params;

settings::keys! {
    pub(crate) HOST_KEYS:
    WAIT: Wait = "wait", "How the host awaits a release and a job";
}

settings::keys! {
    pub(crate) STREAM_KEYS:
    pub(crate) LAUNCH: Launch = "launch", "How a job reaches the GPU";
    PRIORITY: Priority = "priority", "Of its stream";
    STREAM: StreamChoice = "stream", "The stream that its jobs go to";
}

pub(crate) fn read(
    keys: &mut Keys,
    device: DeviceId,
    kind: &dyn Params,
) -> settings::Result<Options> {
    let on_cpu = (!device.is_gpu()).then_some("this task runs on the CPU");
    let no_jobs = kind.is_endless().then_some("this task runs to the end, so it awaits no job");
    let no_stream =
        on_cpu.or(kind.is_program().then_some("a program makes its own streams and launches"));
    let options = Options {
        wait: keys
            .get_unless(WAIT, on_cpu.filter(|_| !kind.is_client()).or(no_jobs))?
            .unwrap_or_default(),
        launch: keys.get_unless(LAUNCH, no_stream)?.unwrap_or_default(),
        priority: keys.get(PRIORITY)?.unwrap_or_default(),
        stream: keys.get_unless(STREAM, no_stream)?.unwrap_or_default(),
    };
    let null_stream = options.stream == StreamChoice::Null;
    if null_stream
        && !matches!(options.priority, Priority::Low | Priority::None | Priority::Number(0))
    {
        return Err(keys.conflict(PRIORITY, "the null stream always has the lowest priority"));
    }
    let no_graph = null_stream.then_some("the null stream").or(kind.uncapturable());
    if let Some(what) = no_graph.filter(|_| options.launch == Launch::Graph) {
        return Err(keys.conflict(LAUNCH, format!("{what} cannot be captured as a graph")));
    }
    if let Some(what) = kind.host_part().filter(|_| options.launch == Launch::Gated) {
        return Err(
            keys.conflict(LAUNCH, format!("{what} needs the host, which a gate cannot hold back"))
        );
    }
    if null_stream && let Some(cause) = kind.why_not_on_null_stream() {
        return Err(keys.conflict(STREAM, cause));
    }
    if options.stream == StreamChoice::Independent && kind.has_null_step() {
        return Err(keys.conflict(
            STREAM,
            "an independent stream would not wait for a step on the null stream",
        ));
    }
    Ok(options)
}
