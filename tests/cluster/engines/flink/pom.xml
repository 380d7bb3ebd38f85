<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>malmoi</groupId><artifactId>engines</artifactId><version>1</version></parent>
  <artifactId>flink</artifactId>
  <properties>
    <main.class>org.apache.beam.runners.flink.FlinkJobServerDriver</main.class>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.beam</groupId><artifactId>beam-runners-flink-1.20</artifactId><version>${beam.version}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.16</version></dependency>
  </dependencies>
</project>
