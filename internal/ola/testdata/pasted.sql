-- Nightly maintenance, as copied from the job steps
USE [master]
GO
/* indexes /* and */ statistics */
EXECUTE [DBA].[dbo].[IndexOptimize]
    @Databases = N'USER_DATABASES, -%Scratch%'
  , @FragmentationLow = NULL
  , @FragmentationHigh = 'INDEX_REBUILD_ONLINE,INDEX_REORGANIZE'
--, @FillFactor = 70
  , @PageCountLevel = 500
  , @Indexes = 'ALL_INDEXES, -Shop.dbo.[Order Lines]'
  , @UpdateStatistics = 'ALL'
  , @StatisticsSample = 100
  , @TimeLimit = 7200
  , @LogToTable = 'Y';
GO
exec dbo.indexoptimize @databases = 'Shop', @fragmentationlow = null, @fragmentationmedium = null,
  @fragmentationhigh = null, @updatestatistics = 'columns', @onlymodifiedstatistics = 'y'

sqlcmd -E -S $(ESCAPE_SQUOTE(SRVR)) -d master -Q "EXECUTE [dbo].[DatabaseBackup] @Databases = 'ALL_DATABASES', @Directory = N'E:\Backup\nightly', @BackupType = 'FULL', @Verify = 'Y', @CleanupTime = 48, @CheckSum = 'Y', @Compress = 'Y', @Description = N'Zürich''s nightly'" -b

EXEC DBA..DatabaseIntegrityCheck 'SYSTEM_DATABASES', @PhysicalOnly = 'Y'
