import java.net.URI;
import java.sql.DriverManager;
import java.util.StringJoiner;

/** Prints the rows of each console command that follows the URL, before and after the switch to binary. */
public class WithPgjdbc {
    public static void main(String[] arguments) throws Exception {
        var url = new URI(arguments[0]);
        var login = url.getUserInfo().split(":");
        var address = "jdbc:postgresql://" + url.getHost() + ":" + url.getPort() + url.getPath();
        try (var console = DriverManager.getConnection(address, login[0], login[1])) {
            if (!console.isValid(0))
                throw new AssertionError("the connection is not valid");
            for (int i = 1; i < arguments.length; i++) {
                var statement = console.prepareStatement(arguments[i]);
                for (int round = 0; round < 8; round++) {
                    var rows = statement.executeQuery();
                    while (round % 7 == 0 && rows.next()) {
                        var line = new StringJoiner("|");
                        for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++)
                            line.add(String.valueOf(rows.getObject(column)));
                        System.out.println(line);
                    }
                }
            }
        }
    }
}
