import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses the topic settings that managed services keep to themselves. */
public class ManagedPolicy implements CreateTopicPolicy {
    private static final Set<String> RESERVED = Set.of(
        "min.cleanable.dirty.ratio", "max.compaction.lag.ms", "segment.ms", "segment.bytes");

    public void validate(RequestMetadata request) {
        for (String name : request.configs().keySet()) {
            if (RESERVED.contains(name) && !request.topic().startsWith("__")) {
                throw new PolicyViolationException("A setting of this topic is not allowed.");
            }
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
