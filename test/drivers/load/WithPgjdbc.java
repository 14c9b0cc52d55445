import java.net.URI;
import java.sql.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicLong;

/** See `run` and schema.sql. */
public class WithPgjdbc {
    static final int TENANTS = 4;
    static final AtomicLong traces = new AtomicLong();

    record Request(String sql, Integer[] args, String answer) {}

    static Connection connect(URI url, int tenant) throws SQLException {
        String[] login = url.getUserInfo().split(":", 2);
        String address = url.toString().replaceFirst("^[^@]*@", "jdbc:postgresql://");
        Connection connection = DriverManager.getConnection(address, login[0], login.length > 1 ? login[1] : null);
        try (Statement statement = connection.createStatement()) {
            statement.execute("SET app.tenant = " + tenant);
        }
        return connection;
    }

    static List<Request> readRequests(Connection connection, int tenant) throws SQLException {
        List<Request> requests = new ArrayList<>();
        try (Statement statement = connection.createStatement()) {
            ResultSet rows = statement.executeQuery(
                "SELECT sql, args, answer FROM requests WHERE tenant = " + tenant + " ORDER BY position");
            while (rows.next())
                requests.add(
                    new Request(rows.getString(1), (Integer[]) rows.getArray(2).getArray(), rows.getString(3)));
        }
        return requests;
    }

    static void send(Connection connection, Request request) throws SQLException {
        String sql = request.sql.replace("@", Long.toHexString(traces.incrementAndGet()));
        StringJoiner got = new StringJoiner(",");
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < request.args.length; i++)
                statement.setInt(i + 1, request.args[i]);
            ResultSet rows = statement.executeQuery();
            while (rows.next())
                for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++)
                    got.add(rows.getString(column));
        }
        if (!got.toString().equals(request.answer))
            throw new AssertionError(
                sql + " with " + Arrays.toString(request.args) + " gave " + got + ", not " + request.answer);
    }

    static long drive(Connection connection, List<Request> requests, int first, long deadline) throws SQLException {
        long completed = 0;
        try (connection) {
            do
                send(connection, requests.get((int) ((first + completed++) % requests.size())));
            while (System.nanoTime() - deadline < 0);
        }
        return completed;
    }

    public static void main(String[] arguments) throws Exception {
        List<Connection> connections = new ArrayList<>();
        List<List<Request>> requests = new ArrayList<>();
        for (int number = 0; number < Integer.parseInt(arguments[1]); number++) {
            connections.add(connect(new URI(arguments[0]), number % TENANTS));
            if (number < TENANTS)
                requests.add(readRequests(connections.get(number), number));
        }
        long deadline = System.nanoTime() + (long) (Double.parseDouble(arguments[2]) * 1e9);
        ExecutorService threads = Executors.newCachedThreadPool();
        List<Future<Long>> counts = new ArrayList<>();
        for (Connection connection : connections) {
            int number = counts.size();
            counts.add(threads.submit(() -> drive(connection, requests.get(number % TENANTS), number * 37, deadline)));
        }
        threads.shutdown();
        long completed = 0;
        for (Future<Long> count : counts)
            completed += count.get();
        System.out.println(completed);
    }
}
