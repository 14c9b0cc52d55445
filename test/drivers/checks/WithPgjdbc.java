import com.zaxxer.hikari.HikariDataSource;
import java.io.*;
import java.net.URI;
import java.sql.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.*;
import org.postgresql.PGConnection;
import org.postgresql.PGNotification;

public class WithPgjdbc {
    static final int CLIENTS = 6;
    static final int ROUNDS = 12; // past prepareThreshold
    static final String INSERT = "INSERT INTO items (owner, label) VALUES (?, ?)";
    static final String LABELS = "SELECT label FROM items WHERE owner = ? ORDER BY id";
    static final HikariDataSource pool = new HikariDataSource();
    static final ExecutorService threads = Executors.newCachedThreadPool();

    interface Client {
        void run(Connection connection, int me) throws Exception;
    }

    static void same(Object actual, Object expected) {
        if (!actual.equals(expected))
            throw new AssertionError("got " + actual + ", expected " + expected);
    }

    static void fails(String sqlstate, Callable<?> action) throws Exception {
        try {
            action.call();
        } catch (SQLException error) {
            same(error.getSQLState(), sqlstate);
            return;
        }
        throw new AssertionError("expected " + sqlstate);
    }

    /** Every value returned, row after row. In a transaction, it fetches five rows at a time. */
    static List<Object> query(Connection connection, String sql, Object... args) throws SQLException {
        List<Object> values = new ArrayList<>();
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            statement.setFetchSize(5);
            for (int i = 0; i < args.length; i++)
                statement.setObject(i + 1, args[i]);
            if (statement.execute())
                for (ResultSet rows = statement.getResultSet(); rows.next();)
                    for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++)
                        values.add(rows.getObject(column));
        }
        return values;
    }

    static List<String> labelsOf(int me, int count) {
        return IntStream.range(0, count).mapToObj(n -> me + "/" + n).toList();
    }

    static void eachClient(Client client) throws Exception {
        List<Callable<Void>> tasks = IntStream.range(0, CLIENTS).<Callable<Void>>mapToObj(me -> () -> {
            try (Connection connection = pool.getConnection()) {
                client.run(connection, me);
            }
            return null;
        }).toList();
        for (Future<Void> task : threads.invokeAll(tasks))
            task.get();
    }

    static void checkPreparingUnderOwnSettings() throws Exception {
        eachClient((connection, me) -> {
            int isolation = me % 2 == 0 ? Connection.TRANSACTION_SERIALIZABLE : Connection.TRANSACTION_READ_COMMITTED;
            connection.setSchema("home" + me);
            connection.setTransactionIsolation(isolation);
            connection.setClientInfo("ApplicationName", "client " + me);
            for (int n = 0; n < ROUNDS; n++) {
                same(query(connection, "SELECT ? + " + me, n), List.of(n + me));
                same(query(connection, "SELECT owner + ? FROM whose", n), List.of(n + me));
                same(query(connection, "SHOW application_name"), List.of("client " + me));
                same(connection.getTransactionIsolation(), isolation);
                same(connection.isValid(0), true);
            }
        });
    }

    static void checkTransactionsAndBatches() throws Exception {
        eachClient((connection, me) -> {
            List<String> labels = labelsOf(me, 600);
            try (PreparedStatement insert = connection.prepareStatement(INSERT, new String[] {"label"})) {
                for (String label : labels.subList(0, labels.size() - ROUNDS)) {
                    insert.setInt(1, me);
                    insert.setString(2, label);
                    insert.addBatch();
                }
                insert.executeBatch();
                for (ResultSet keys = insert.getGeneratedKeys(); keys.next();)
                    same(keys.getString(1), labels.get(keys.getRow() - 1));
            }
            connection.setAutoCommit(false);
            for (String label : labels.subList(labels.size() - ROUNDS, labels.size())) {
                query(connection, INSERT, me, label);
                Savepoint savepoint = connection.setSavepoint();
                fails("23505", () -> query(connection, INSERT, me, label));
                connection.rollback(savepoint);
                connection.commit();
                query(connection, "DELETE FROM items WHERE label = ?", label);
                connection.rollback();
            }
            connection.setReadOnly(true);
            same(query(connection, LABELS, me), labels);
            fails("25006", () -> query(connection, INSERT, me, "refused"));
        });
    }

    static void checkMigration() throws Exception {
        migrate("ADD sides int DEFAULT 3", List.of(1, 3));
        migrate("ALTER sides TYPE text", List.of(1, "3"));
        migrate("DROP id", List.of("3"));
    }

    static void migrate(String change, List<Object> shape) throws Exception {
        try (Connection connection = pool.getConnection()) {
            query(connection, "ALTER TABLE shapes " + change);
        }
        eachClient((connection, me) -> {
            for (int n = 0; n < ROUNDS; n++)
                same(query(connection, "SELECT * FROM shapes"), shape);
        });
    }

    static void checkCopyAndListen() throws Exception {
        eachClient((connection, me) -> {
            PGConnection driver = connection.unwrap(PGConnection.class);
            query(connection, "LISTEN news" + me);
            String lines =
                labelsOf(me, 500).stream().map(label -> me + "\t" + label + "\n").collect(Collectors.joining());
            driver.getCopyAPI().copyIn("COPY items (owner, label) FROM STDIN", new StringReader(lines));
            same(query(connection, LABELS, me), labelsOf(me, 500));
            for (String label : labelsOf(me, ROUNDS))
                query(connection, "SELECT pg_notify(?, ?)", "news" + me, label);
            List<String> heard = new ArrayList<>();
            while (heard.size() < ROUNDS)
                for (PGNotification notification : driver.getNotifications(0))
                    heard.add(notification.getParameter());
            same(heard, labelsOf(me, ROUNDS));
        });
    }

    static void checkCancel() throws Exception {
        try (Connection sleeper = pool.getConnection(); Statement statement = sleeper.createStatement()) {
            Future<?> canceller = threads.submit(() -> {
                eachClient((connection, me) -> {
                    while (query(connection, "TABLE sleepers").isEmpty())
                        Thread.yield();
                });
                statement.cancel();
                return null;
            });
            fails("57014", () -> statement.execute("SELECT pg_sleep(60)"));
            canceller.get();
            same(query(sleeper, "TABLE sleepers"), List.of());
        }
    }

    public static void main(String[] arguments) throws Exception {
        String[] login = new URI(arguments[0]).getUserInfo().split(":", 2);
        pool.setJdbcUrl(arguments[0].replaceFirst("^[^@]*@", "jdbc:postgresql://"));
        pool.setUsername(login[0]);
        pool.setPassword(login[1]);
        try (pool) {
            WithPgjdbc.class.getDeclaredMethod(arguments[1]).invoke(null);
        } finally {
            threads.shutdown();
        }
    }
}
