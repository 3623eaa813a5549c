import io.netty.channel.EventLoop;
import io.netty.util.HashedWheelTimer;
import io.netty.util.Timeout;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.IntConsumer;
import java.util.stream.LongStream;

/** The workloads in which Netty times itself, as contestant/probe.go does for Go. */
final class Probes {
  private static final Runnable NOTHING = () -> {};

  /** Returns null if the workload has a client. */
  static Main.Measure forKind(EventLoop loop) throws Exception {
    return switch (Main.KIND) {
      case "execute" -> execute(loop);
      case "submit" -> nanos -> submit(loop, nanos);
      case "call" -> timeOps(() -> call(loop));
      case "timers" -> schedule(loop);
      case "timer-reset" -> reset(loop);
      case "timer-late" -> nanos -> lateness(loop, nanos);
      default -> null;
    };
  }

  private static Main.Measure timeOps(Callable<Integer> batch) {
    return nanos -> {
      long ops = 0, start = System.nanoTime();
      while (System.nanoTime() - start < nanos) {
        ops += batch.call();
      }
      return Map.of("per_second", ops * 1e9 / (System.nanoTime() - start));
    };
  }

  private static Map<String, Double> percentiles(LongStream.Builder nanos) {
    long[] sorted = nanos.build().toArray();
    if (sorted.length == 0) { // a busy machine can take up a whole short turn
      return Map.of();
    }
    Arrays.sort(sorted);
    return Map.of(
        "p50_us", sorted[sorted.length / 2] / 1e3,
        "p99_us", sorted[(int) (sorted.length * 0.99)] / 1e3,
        "p999_us", sorted[(int) (sorted.length * 0.999)] / 1e3);
  }

  private static Main.Measure execute(EventLoop loop) {
    int producers = Main.setting("producers"), each = (1 << 18) / producers;
    var threads = Executors.newFixedThreadPool(producers);
    long[] count = new long[33]; // only the middle is used, which has a cache line to itself
    Runnable task = () -> count[16]++;
    Callable<Object> produce =
        () -> {
          for (int i = 0; i < each; i++) {
            loop.execute(task);
          }
          return null;
        };
    return timeOps(
        () -> {
          threads.invokeAll(Collections.nCopies(producers, produce));
          loop.submit(NOTHING).sync();
          return each * producers;
        });
  }

  private static Map<String, Double> submit(EventLoop loop, long nanos) throws InterruptedException {
    var delays = LongStream.builder();
    for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) {
      long submitted = System.nanoTime();
      loop.execute(() -> delays.add(System.nanoTime() - submitted));
      if (Main.INTERVAL < 1_000_000) {
        Main.spin(Main.INTERVAL);
      } else {
        TimeUnit.NANOSECONDS.sleep(Main.INTERVAL);
      }
    }
    loop.submit(NOTHING).sync();
    return percentiles(delays);
  }

  private static int call(EventLoop loop) throws InterruptedException {
    int calls = 256;
    for (int i = 0; i < calls; i++) {
      loop.submit(NOTHING).sync();
    }
    return calls;
  }

  private static long longDelay() {
    return TimeUnit.HOURS.toNanos(1) + (ThreadLocalRandom.current().nextLong() >>> 22);
  }

  private static Main.Measure schedule(EventLoop loop) throws Exception {
    var timers = new Future<?>[Main.setting("timers")];
    return timeTimers(
        loop,
        i -> {
          if (timers[i] != null) {
            timers[i].cancel(false);
          }
          timers[i] = loop.schedule(NOTHING, longDelay(), TimeUnit.NANOSECONDS);
        });
  }

  /** Netty's wheel has no reset, so this cancels a timeout and makes another. */
  private static Main.Measure reset(EventLoop loop) throws Exception {
    var wheel = new HashedWheelTimer(1, TimeUnit.MILLISECONDS, 1 << 16);
    var timeouts = new Timeout[Main.setting("timers")];
    return timeTimers(
        loop,
        i -> {
          if (timeouts[i] != null) {
            timeouts[i].cancel();
          }
          timeouts[i] = wheel.newTimeout(timeout -> {}, longDelay(), TimeUnit.NANOSECONDS);
        });
  }

  private static Main.Measure timeTimers(EventLoop loop, IntConsumer renew) throws Exception {
    int live = Main.setting("timers"), size = 1 << 14;
    int[] next = {0};
    Callable<Integer> batch =
        () -> {
          for (int i = 0; i < size; i++) {
            renew.accept(next[0]);
            next[0] = (next[0] + 1) % live;
          }
          return size;
        };
    for (int made = 0; made < live; ) {
      made += loop.submit(batch).get();
    }
    return timeOps(() -> loop.submit(batch).get());
  }

  private static Map<String, Double> lateness(EventLoop loop, long nanos) throws Exception {
    var lateness = LongStream.builder();
    Callable<Long> clock = System::nanoTime;
    for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) {
      long due = System.nanoTime() + Main.INTERVAL;
      lateness.add(loop.schedule(clock, Main.INTERVAL, TimeUnit.NANOSECONDS).get() - due);
    }
    return percentiles(lateness);
  }
}
