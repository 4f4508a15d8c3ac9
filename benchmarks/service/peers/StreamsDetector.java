import com.amazon.randomcutforest.RandomCutForest;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * A detector on Kafka Streams, exactly once and with one thread. It sends on what it flags.
 *
 * <p>Arguments: the broker, the group, the input topic, the alerts topic, a folder, the model
 * (z-score or forest) and the milliseconds between commits.
 */
public class StreamsDetector {
    record Measurement(String key, double timestamp, double value) {}

    static final ObjectReader READER = new ObjectMapper().readerFor(Measurement.class);
    static final String STORE = "series";
    static final int WINDOW = 1000, WARMUP = 30;

    abstract static class Model implements Processor<String, byte[], String, byte[]> {
        ProcessorContext<String, byte[]> context;
        KeyValueStore<String, byte[]> store;

        abstract boolean flags(String key, double value);

        @Override
        public void init(ProcessorContext<String, byte[]> context) {
            this.context = context;
            store = context.getStateStore(STORE);
        }

        @Override
        public void process(Record<String, byte[]> record) {
            try {
                Measurement event = READER.readValue(record.value());
                if (flags(event.key(), event.value())) {
                    context.forward(record);
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    /** Flags five standard deviations. Its state is three numbers in a durable store. */
    static class ZScore extends Model {
        @Override
        boolean flags(String key, double value) {
            byte[] stored = store.get(key);
            ByteBuffer state = ByteBuffer.wrap(stored == null ? new byte[24] : stored.clone());
            double seen = state.getDouble(0), mean = state.getDouble(8), square = state.getDouble(16);
            double deviation = value - mean, weight = 1 / Math.min(seen + 1, WINDOW);
            state.putDouble(0, seen + 1);
            state.putDouble(8, mean + weight * deviation);
            state.putDouble(16, (1 - weight) * (square + weight * deviation * deviation));
            store.put(key, state.array());
            return seen >= WARMUP && Math.abs(deviation) > 5 * Math.sqrt(square);
        }
    }

    /** The forests stay in memory, which spares this peer the cost of durable state. */
    static class Forests extends Model {
        final Map<String, RandomCutForest> bySeries = new HashMap<>();

        @Override
        boolean flags(String key, double value) {
            RandomCutForest forest = bySeries.computeIfAbsent(key, unused -> plant());
            float[] point = {(float) value};
            double score = forest.getAnomalyScore(point);
            forest.update(point);
            return score > 2.5;
        }

        static RandomCutForest plant() {
            return RandomCutForest.builder()
                    .numberOfTrees(30)
                    .sampleSize(256)
                    .dimensions(4)
                    .shingleSize(4)
                    .internalShinglingEnabled(true)
                    .build();
        }
    }

    public static void main(String[] arguments) {
        Properties settings = new Properties();
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[0]);
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, arguments[1]);
        settings.put(StreamsConfig.STATE_DIR_CONFIG, arguments[4]);
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, arguments[6]);
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
        settings.put("max.poll.records", "10000");
        // The benchmark holds the process still while it fills the topic.
        settings.put("session.timeout.ms", "200000");
        settings.put("transaction.timeout.ms", "200000");

        boolean forests = arguments[5].equals("forest");
        var memory = Stores.inMemoryKeyValueStore(STORE);
        var store = Stores.keyValueStoreBuilder(memory, Serdes.String(), Serdes.ByteArray());
        Topology topology = new Topology()
                .addSource("input", arguments[2])
                .addProcessor("model", () -> forests ? new Forests() : new ZScore(), "input")
                .addStateStore(store.withCachingEnabled(), "model")
                .addSink("alerts", arguments[3], "model");
        new KafkaStreams(topology, settings).start();
    }
}
